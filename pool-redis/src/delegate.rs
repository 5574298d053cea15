//! The trait methods that never wait, and so are the same in all four factories. They are a macro
//! because the orphan rule forbids a blanket implementation of `pool_core`'s traits.

macro_rules! delegate_to_shared_code {
    () => {
        fn activate(&self, connection: &mut Self::Object) -> RedisResult<()> {
            self.0.activate(&mut connection.0)
        }

        fn passivate(&self, connection: &mut Self::Object) -> RedisResult<Condition> {
            self.0.passivate(&mut connection.0)
        }

        fn interrupter(&self, connection: &Self::Object) -> Option<pool_core::Interrupter> {
            Some(connection.0.interrupter())
        }

        fn is_fatal(&self, error: &RedisError) -> bool {
            crate::error::is_fatal(error)
        }

        fn is_permanent(&self, error: &RedisError) -> bool {
            crate::error::is_permanent(error)
        }
    };
}

pub(crate) use delegate_to_shared_code;
