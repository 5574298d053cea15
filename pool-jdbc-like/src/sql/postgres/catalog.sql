-- The stored code of a database: a name, how it is used, and the code that then runs, or NULL if
-- that cannot be read. A link to another object is written as SQL that mentions it.
-- Expressions are read from their trees, since printing one would lock its tables.
-- Everything that does not come with the server has an OID of 16384 or more.

-- The estimates are far too high, and compiling the query would take longer than running it.
SET LOCAL jit = off;

WITH trees (name, usage, verb, tree) AS (
    SELECT relname, usage, verb, ev_action::text
    FROM pg_catalog.pg_rewrite AS r JOIN pg_catalog.pg_class AS c ON c.oid = ev_class,
        LATERAL (VALUES ('read', ''), ('write', CASE ev_type WHEN '1' THEN 'UPDATE' ELSE 'INSERT' END))
            AS u (usage, verb)
    WHERE r.oid >= 16384 AND (ev_type = '1' OR usage = 'write')
    UNION ALL
    SELECT relname, usage, '', tree
    FROM (
        SELECT polrelid, 'read', polqual::text FROM pg_catalog.pg_policy
        UNION ALL SELECT polrelid, 'write', polwithcheck::text FROM pg_catalog.pg_policy
        UNION ALL SELECT adrelid, 'default', adbin::text FROM pg_catalog.pg_attrdef
        UNION ALL SELECT conrelid, 'write', conbin::text FROM pg_catalog.pg_constraint
        UNION ALL SELECT tgrelid, 'write', tgqual::text FROM pg_catalog.pg_trigger
        UNION ALL SELECT indrelid, 'write', indexprs::text FROM pg_catalog.pg_index
        UNION ALL SELECT indrelid, 'write', indpred::text FROM pg_catalog.pg_index
        UNION ALL SELECT partrelid, 'write', partexprs::text FROM pg_catalog.pg_partitioned_table
    ) AS e (relation, usage, tree) JOIN pg_catalog.pg_class AS c ON c.oid = relation
    WHERE tree IS NOT NULL AND relation >= 16384
    UNION ALL
    SELECT typname, 'read', '', pg_catalog.concat(typdefaultbin::text, conbin::text)
    FROM pg_catalog.pg_type AS t LEFT JOIN pg_catalog.pg_constraint ON contypid = t.oid
    WHERE t.oid >= 16384 AND typtype = 'd'
), links (name, usage, verb, kind, target) AS (
    SELECT name, usage, verb, found[1], found[2]::oid
    FROM trees, pg_catalog.regexp_matches(
        tree, ':(funcid|opfuncid|aggfnoid|winfnoid|relid|resulttype) ([0-9]+)', 'g') AS found
    -- TRUNCATE cascades along every foreign key, so its triggers go by the word itself.
    UNION
    SELECT n.name, n.usage, '', 'funcid', tgfoid
    FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_class AS c ON c.oid = tgrelid,
        LATERAL (VALUES (relname, 'write'), ('truncate', 'read')) AS n (name, usage)
    WHERE NOT tgisinternal AND (tgtype & 32 <> 0 OR n.usage = 'write')
    UNION
    SELECT relname, usage, verb, 'relid', child
    FROM (
        SELECT confrelid, conrelid, 'write', 'UPDATE' FROM pg_catalog.pg_constraint
        WHERE confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')
        UNION ALL SELECT inhparent, inhrelid, 'write', 'UPDATE' FROM pg_catalog.pg_inherits
    ) AS e (parent, child, usage, verb) JOIN pg_catalog.pg_class AS c ON c.oid = parent
    UNION
    SELECT relname, 'read', '', 'resulttype', atttypid
    FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class AS c ON c.oid = attrelid
    WHERE attrelid >= 16384 AND atttypid >= 16384
    UNION
    SELECT typname, 'read', '', 'resulttype', GREATEST(typbasetype, typelem)
    FROM pg_catalog.pg_type WHERE oid >= 16384 AND (typtype = 'd' OR typcategory = 'A')
    UNION
    SELECT proname, 'call', '', 'funcid', pg_catalog.unnest(ARRAY[aggtransfn, aggfinalfn]::oid[])
    FROM pg_catalog.pg_aggregate JOIN pg_catalog.pg_proc AS p ON p.oid = aggfnoid
    WHERE p.oid >= 16384
    -- Every statement mentions the empty name.
    UNION SELECT '', 'read', '', 'funcid', oprcode FROM pg_catalog.pg_operator WHERE oid >= 16384
    UNION SELECT '', 'read', '', 'funcid', castfunc FROM pg_catalog.pg_cast WHERE oid >= 16384
    UNION
    SELECT '', CASE evtevent WHEN 'login' THEN 'login' ELSE 'ddl' END, '', 'funcid', evtfoid
    FROM pg_catalog.pg_event_trigger WHERE evtenabled <> 'D'
), routines AS (
    SELECT p.oid, p.proname, p.prosrc, p.prokind, p.provolatile, p.proparallel, lanname
    FROM pg_catalog.pg_proc AS p JOIN pg_catalog.pg_language AS l ON l.oid = prolang
    WHERE p.oid >= 16384
)

-- A statement's own text says whether it uses a default's sequence.
SELECT name, usage, pg_catalog.format('%I()', proname)
FROM links JOIN pg_catalog.pg_proc AS p ON p.oid = target
WHERE kind NOT IN ('relid', 'resulttype') AND (target >= 16384 OR provolatile = 'v')
    AND NOT (usage = 'default' AND proname = 'nextval')
UNION ALL
SELECT name, usage, pg_catalog.format('%s %I', verb, relname)
FROM links JOIN pg_catalog.pg_class AS c ON c.oid = target WHERE kind = 'relid'
UNION ALL
SELECT name, usage, pg_catalog.quote_ident(typname)
FROM links JOIN pg_catalog.pg_type AS t ON t.oid = target WHERE kind = 'resulttype' AND target >= 16384
UNION ALL
SELECT proname, 'call', CASE
    WHEN lanname = 'sql' AND prosrc = '' THEN pg_catalog.pg_get_functiondef(oid)
    WHEN lanname IN ('sql', 'plpgsql') THEN prosrc
END
FROM routines
-- Compiled code that is immutable or safe in a parallel worker has promised to leave the session
-- alone. The names are those of the usual extensions' triggers, which promise nothing.
WHERE prokind <> 'a' AND NOT (lanname IN ('c', 'internal') AND (provolatile = 'i'
    OR proparallel = 's' OR proname IN ('moddatetime', 'insert_username', 'lo_manage')))
UNION ALL
SELECT proname, 'call', pg_catalog.concat_ws(' ', 'SELECT',
    pg_catalog.pg_get_function_arguments(oid), pg_catalog.pg_get_function_result(oid))
FROM routines
UNION ALL
SELECT '', 'cache', '' WHERE EXISTS (SELECT FROM pg_catalog.pg_sequence WHERE seqcache > 1)
