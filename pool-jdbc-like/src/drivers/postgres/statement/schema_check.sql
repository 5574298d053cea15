-- The conditions of one statement's schema check, each with whether it has to run to be tested.
--   $1, $2, $3  the names as written, their schemas, and whether each is a table, function or type
--   $4          the words that may name columns
--   $5          whether columns are filled by their positions
--   $6          whether the server has inferred a parameter's type
--   $7          the statement's string literals, joined
-- `OFFSET 0` and the subqueries around parameters keep one plan, of index scans, good for all.
WITH named AS (
    SELECT path, schema, kind,
        (pg_catalog.parse_ident(path))[1 + (schema IS NOT NULL)::int]::name AS name
    FROM ROWS FROM (
        pg_catalog.unnest((SELECT $1::text[])),
        pg_catalog.unnest((SELECT $2::text[])),
        pg_catalog.unnest((SELECT $3::text[]))
    ) AS n (path, schema, kind)
    WHERE schema IS NULL
        OR pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace(schema), 'USAGE')
    OFFSET 0
), tables AS (
    SELECT path, schema, c.* FROM named, LATERAL (
        SELECT oid, relnamespace FROM pg_catalog.pg_class
        WHERE oid = pg_catalog.to_regclass(path) AND relnamespace <> 11 -- pg_catalog
            AND relkind IN ('r', 'p', 'v', 'm', 'f')
        OFFSET 0
    ) AS c
    WHERE kind = 'table'
), types AS (
    SELECT schema, name, t.* FROM named, LATERAL (
        SELECT oid FROM pg_catalog.pg_type
        WHERE typname = name AND typtype IN ('e', 'd')
            AND CASE WHEN schema IS NULL THEN pg_catalog.pg_type_is_visible(oid)
                ELSE typnamespace = pg_catalog.to_regnamespace(schema) END
        OFFSET 0
    ) AS t
    WHERE kind = 'type'
)

-- Each column has its type: two arrays compare only if their elements have exactly the same one.
SELECT pg_catalog.format('EXISTS (SELECT FROM %s AS t %s WHERE %s)', path, aliases, types), false
FROM tables, LATERAL (
    SELECT
        CASE WHEN $5 THEN
            '(' || pg_catalog.string_agg(pg_catalog.quote_ident(attname), ',' ORDER BY attnum) || ')'
        END,
        pg_catalog.string_agg((
            SELECT pg_catalog.format('ARRAY[t.%I] = NULL::%s', attname,
                pg_catalog.format_type(CASE typarray WHEN 0 THEN oid ELSE typarray END, -1))
            FROM pg_catalog.pg_type
            WHERE oid = atttypid AND (typarray <> 0 OR typcategory = 'A')
                AND pg_catalog.has_schema_privilege(typnamespace, 'USAGE')
        ), ' AND ' ORDER BY attnum)
    FROM pg_catalog.pg_attribute
    WHERE attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
        AND ($5 OR pg_catalog.lower(attname::text COLLATE "C") = ANY ((SELECT $4::text[]::name[])::text[]))
) AS columns (aliases, types)
WHERE $6 AND types IS NOT NULL

-- A table that is not in the first schema of the search path has not been shadowed.
UNION ALL
SELECT pg_catalog.format('pg_catalog.to_regclass(%L) = %s::oid', path, oid), true
FROM tables
WHERE schema IS NULL AND relnamespace NOT IN (pg_catalog.pg_my_temp_schema(),
    pg_catalog.to_regnamespace(pg_catalog.quote_ident(pg_catalog.current_schema())))

-- The name of a function that is not written in C stands for the same ones.
UNION ALL
SELECT
    CASE WHEN pg_catalog.to_regproc(path) IS NULL THEN pg_catalog.format(
        'ARRAY(SELECT oid FROM pg_catalog.pg_proc WHERE proname = %L AND %s ORDER BY 1) = %L', name,
        CASE WHEN schema IS NULL THEN 'pg_catalog.pg_function_is_visible(oid)'
            ELSE 'pronamespace = ' || pg_catalog.to_regnamespace(schema)::oid END,
        overloads)
    ELSE pg_catalog.format('pg_catalog.to_regproc(%L) = %s::oid', path, overloads[1]) END,
    true
FROM named, LATERAL (
    SELECT pg_catalog.array_agg(oid ORDER BY oid) FROM pg_catalog.pg_proc
    WHERE proname = name AND CASE WHEN schema IS NULL THEN pg_catalog.pg_function_is_visible(oid)
        ELSE pronamespace = pg_catalog.to_regnamespace(schema) END
    HAVING pg_catalog.bool_or(pronamespace <> 11 AND prolang NOT IN (12, 13))
) AS p (overloads)
WHERE kind = 'function'

-- So does the name of an enum or a domain.
UNION ALL
SELECT pg_catalog.format('pg_catalog.to_regtype(%L) = %s::oid',
    pg_catalog.concat(schema || '.', pg_catalog.quote_ident(name)), oid), true
FROM types

-- An enum's label that may be among the literals has not been renamed. Its hash is that of its OID.
UNION ALL
SELECT DISTINCT pg_catalog.format('pg_catalog.hashenum(%L::text::%s) = %s',
    enumlabel, pg_catalog.format_type(enumtypid, -1), pg_catalog.hashoid(e.oid)), true
FROM (
    SELECT oid FROM types
    UNION ALL
    SELECT atttypid FROM tables, LATERAL (
        SELECT atttypid FROM pg_catalog.pg_attribute
        WHERE attrelid = tables.oid AND atttypid >= 16384 AND NOT attisdropped
            AND ($5 OR pg_catalog.lower(attname::text COLLATE "C") = ANY ((SELECT $4::text[]::name[])::text[]))
        OFFSET 0
    ) AS a
) AS used, LATERAL (
    SELECT e.* FROM pg_catalog.pg_type AS t JOIN pg_catalog.pg_enum AS e
        ON enumtypid = COALESCE(NULLIF(typelem, 0), NULLIF(typbasetype, 0), t.oid)
    WHERE t.oid = used.oid AND pg_catalog.has_schema_privilege(typnamespace, 'USAGE')
        AND pg_catalog.strpos($7, enumlabel::text) > 0
    OFFSET 0
) AS e
WHERE $7::text <> ''
