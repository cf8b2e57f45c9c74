//! Damaged SQL becomes valid SQL with its columns in their places.

use super::meaning::{AWKWARD, MODULES};
use super::random::Random;
use super::*;

const ORDERS: &str = "CREATE TABLE t (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    customer TEXT NOT NULL REFERENCES customers(id) ON DELETE CASCADE, -- who, if known
    state TEXT DEFAULT 'new' CHECK (state IN ('new', 'paid', 'sent')),
    price DECIMAL(10, 2),
    \"gift note\" TEXT DEFAULT 'thanks, again',
    placed REAL DEFAULT (coalesce(1, 2)),
    extra,
    UNIQUE (customer, placed)
)";

fn repaired(sql: &str) -> (Schema, Vec<Flaw>) {
    build(vec![Entry { root: PageNo::new(2), ..Entry::new("table", "t", "t", Some(sql.to_owned())) }])
}

fn sql_of(schema: &Schema) -> Option<&str> {
    schema.object(schema.find("t")?).entry.sql.as_deref()
}

#[test]
fn each_kind_of_damage_has_its_repair() {
    for (damaged, expected) in [
        ("(a INTEGER PRIMARY KEY, b TEXT DEFAULT 'x", "(a INTEGER PRIMARY KEY, b TEXT)"),
        ("(a INTEGER PRIMARY K", "(a INTEGER PRIMARY KEY)"),
        ("(a, b INT, na", "(a, b INT, damaged_column_3)"),
        ("(a, b INT, ", "(a, b INT)"),
        ("(a, b, UNIQUE(a, ", "(a, b)"),
        ("(a, b AS (a + ", "(a, b AS (NULL))"),
        ("(a, n\0\0e TEXT, c)", "(a, damaged_column_2, c)"),
        ("(a INTEGER PRIM\0RY KEY, b)", "(a INTEGER PRIMARY KEY, b)"),
        ("(a TEXT NOT NULX, b)", "(a TEXT NOT NULL, b)"),
        ("(a TEXT DEFAULT 'x, b INT, c DEFAULT 'y')", "(a TEXT, b INT, c DEFAULT 'y')"),
        ("(a CHECK a IN (1, 2)), b)", "(a, b)"),
        ("(a CHECK (a IN (1, 2), b INT)", "(a, b INT)"),
        ("(a TEXT\0 b INT, c)", "(a TEXT, b INT, c)"),
        ("(a, cheek INT \0, b)", "(a, cheek INT, b)"),
        ("(a, b, A INT)", "(a, b, damaged_column_3 INT)"),
        ("(a, \0 INT, v AS (b), CHECK(b), UNIQUE(a))", "(a, damaged_column_2, v AS (NULL), UNIQUE(a))"),
        ("(a, b, PRIM\0RY KEY(b)) WITH\0UT ROWID", "(a, b, PRIMARY KEY(b)) WITHOUT ROWID"),
        ("(a INT, b TXXT) STRICT", "(a INT, b TEXT) STRICT"),
        ("(a INT, b TXXX) STRICT", "(a INT, b ANY) STRICT"),
        ("\0a, b)\0\0\0", "(a, b)"),
    ] {
        let (schema, flaws) = repaired(&format!("CREATE TABLE t{damaged}"));
        assert_eq!(sql_of(&schema), Some(format!("CREATE TABLE t{expected}").as_str()), "{damaged:?}");
        assert!(schema.object(ObjectId(0)).entry.damaged);
        assert_eq!(flaws[0].kind, FlawKind::Repaired);
        database(sql_of(&schema).unwrap());
    }
    for hopeless in ["", "CREATE TABLE t(", "CREATE TABLE t AS SELECT 1", "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"] {
        let (schema, flaws) = repaired(hopeless);
        assert_eq!((sql_of(&schema), flaws[0].kind), (None, FlawKind::Unreadable), "{hopeless:?}");
    }
}

#[test]
fn no_single_bad_byte_or_cut_moves_a_column() {
    let whole = parse_table(ORDERS, Encoding::Utf8).unwrap();
    let names = column_names(&whole);
    let mut moved = Vec::new();
    for at in 0..ORDERS.len() {
        for junk in ["\0", "\u{1}"] {
            let damaged = format!("{}{junk}{}", &ORDERS[..at], &ORDERS[at + 1..]);
            let (schema, _) = repaired(&damaged);
            let found = column_names(table(&schema, "t"));
            let in_place = found.len() == names.len() && found.iter().zip(&names).filter(|(a, b)| a != b).count() < 2;
            // A comment that has lost its end is still valid SQL, which means what it says.
            if !in_place && (junk == "\0" || database("").execute_batch(&damaged).is_err()) {
                moved.push(format!("{:?}: {found:?}", &damaged[at.saturating_sub(12)..damaged.len().min(at + 12)]));
            }
        }
        if at > 25 {
            let (schema, _) = repaired(&ORDERS[..at]);
            let found = column_names(table(&schema, "t"));
            if !found.iter().enumerate().all(|(at, name)| names.get(at) == Some(name) || name.starts_with("damaged_")) {
                moved.push(format!("cut at {at}: {found:?}"));
            }
        }
    }
    assert!(moved.is_empty(), "{}", moved.join("\n"));
}

#[test]
fn widening_adds_columns_where_they_were_lost() {
    let (mut schema, _) = repaired("CREATE TABLE t(a INTEGER PRIMARY KEY, b UNIQUE, c TEXT DEF");
    schema.widen(ObjectId(0), 5);
    assert_eq!(column_names(table(&schema, "t")), ["a", "b", "c", "damaged_column_4", "damaged_column_5"]);
    assert_eq!(table(&schema, "t").indexes, [ObjectId(1)]);

    let (mut schema, _) = repaired("CREATE TABLE t(a INT, b\0\0\0\0\0\0\0\0\0NT, z TEXT UNIQUE) STRICT");
    schema.widen(ObjectId(0), 4);
    assert_eq!(column_names(table(&schema, "t")), ["a", "damaged_column_2", "damaged_column_3", "z"]);
    assert_eq!(schema.index(ObjectId(1)).unwrap().parts[0].source, KeySource::Column(3));
    database(sql_of(&schema).unwrap());
}

fn mutated(sql: &str, random: &mut Random) -> String {
    let mut bytes = sql.as_bytes().to_vec();
    for _ in 0..=random.below(2) {
        let at = random.below(bytes.len());
        let end = bytes.len().min(at + 1 + random.below(20));
        match random.below(5) {
            0 => bytes.truncate(at + 1),
            1 => bytes[at] ^= 1 << random.below(8),
            2 => bytes[at..end].fill(0),
            3 => bytes[at..end].fill_with(|| random.below(256) as u8),
            _ => bytes[at] = b"(),'\" ;-["[random.below(9)],
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn what_is_kept_of_a_damaged_table_is_valid() {
    let mut random = Random(2);
    // Only the application knows its own functions and collations.
    let refusal = |sql: &str| {
        let error = database("").execute_batch(sql).err()?.to_string();
        (!error.contains("no such function") && !error.contains("no such collation")).then_some(error)
    };
    let (mut tried, mut refused) = (0, Vec::new());
    while tried < 1500 {
        let sound = if tried % 3 == 0 { ORDERS.to_owned() } else { random.table().0 };
        if parse_table(&sound, Encoding::Utf8).is_none() {
            continue;
        }
        let damaged = mutated(&sound, &mut random);
        let (schema, flaws) = repaired(&damaged);
        if damaged.starts_with(&sound[..15])
            && !damaged.contains(['\0', ';'])
            && database("").execute_batch(&damaged).is_ok()
        {
            assert_eq!(sql_of(&schema), Some(damaged.as_str()));
            assert!(flaws.iter().all(|flaw| flaw.name != "t"));
        }
        refused.extend(sql_of(&schema).and_then(refusal));
        tried += 1;
    }
    assert!(refused.len() <= 3, "{refused:#?}");
}

#[test]
fn damage_anywhere_leaves_a_consistent_schema() {
    let mut random = Random(3);
    let script = format!("{AWKWARD}{MODULES}");
    let rows = entries(&database(&script));
    for _ in 0..100 {
        let mut damaged = rows.clone();
        for entry in &mut damaged {
            let fields = [&mut entry.kind, &mut entry.name, &mut entry.table_name].into_iter().chain(&mut entry.sql);
            for field in fields {
                if random.below(4) == 0 {
                    *field = mutated(field, &mut random);
                }
            }
        }
        damaged.extend(read_script(&mutated(&script, &mut random)).entries);
        let (schema, _) = build(damaged);
        let (again, flaws) = build(kept(&schema));
        assert_eq!(flaws, []);
        assert_eq!(kept(&again), kept(&schema));
    }
}

#[test]
fn deep_and_repetitive_text_is_read_without_recursion() {
    let deep = format!("CREATE TABLE t(a DEFAULT {}1{})", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(repaired(&deep).1, []);
    for filler in ["(", ")", ",", "[,", "\0 ", "/*,", "',", "b,"] {
        let (schema, _) = repaired(&format!("CREATE TABLE t(a INT, {}", filler.repeat(4_000)));
        assert_eq!(table(&schema, "t").columns[0].name, "a");
    }
}
