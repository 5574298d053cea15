//! Under any set of features, a URL either works or names the feature that it needs.

use pool_jdbc_like::DataSourceConfig;

#[test]
fn a_url_names_the_feature_that_it_lacks() {
    for (url, feature, is_on) in [
        ("jdbc:sqlite:a.db", "sqlite", cfg!(feature = "sqlite")),
        (
            "postgresql://db/app",
            "postgres",
            cfg!(feature = "postgres"),
        ),
        ("jdbc:mariadb://db/app", "mysql", cfg!(feature = "mysql")),
    ] {
        match DataSourceConfig::new(url).effective() {
            Ok(_) => assert!(is_on, "{url}"),
            Err(error) => {
                let names_it = error.to_string().contains(&format!("feature `{feature}`"));
                assert!(!is_on && names_it, "{error}");
            }
        }
    }
}
