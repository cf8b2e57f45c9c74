//! Seeded choices and table definitions.

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn key(&mut self, names: &[&str]) -> String {
        let term = |_| {
            let collation = self.pick(&["", "", "", " COLLATE nocase", " collate BINARY"]);
            format!("{}{collation}{}", self.pick(names), self.pick(&["", "", " DESC", " asc"]))
        };
        let count = names.len().min(3);
        let terms: Vec<_> = (0..count).map(term).collect();
        terms[..=self.below(count)].join(", ")
    }

    /// A CREATE TABLE for `t` and an index on it. SQLite refuses some of them.
    pub fn table(&mut self) -> (String, String) {
        let names = &["a", "\"b,\"\"\"", "[c (]", "`d`", "key", "é"][..=self.below(6)];
        let mut definitions = Vec::new();
        for name in names {
            let types = ["", "INTEGER", "integer", "INT", "TEXT", "REAL", "ANY", "BLOB", "DECIMAL(10, 2)", "'INTEGER'"];
            let mut column = format!("{name} {}", self.pick(&types));
            for _ in 0..self.below(3) {
                column += self.pick(&[" ", "\n  ", " /* a, (b */ ", " -- it's\n"]);
                column += self.pick(&[
                    "PRIMARY KEY",
                    "PRIMARY KEY DESC",
                    "PRIMARY KEY AUTOINCREMENT",
                    "UNIQUE",
                    "UNIQUE",
                    "NOT NULL ON CONFLICT FAIL",
                    "COLLATE NOCASE",
                    "COLLATE rtrim",
                    "DEFAULT 'x, y'",
                    "DEFAULT (1 + 2)",
                    "CHECK (a IN (1, 2) OR a NOT BETWEEN 3 AND 4)",
                    "REFERENCES p(x) ON DELETE SET NULL",
                    "CONSTRAINT n NULL",
                    "AS (1)",
                    "GENERATED ALWAYS AS (abs(2)) STORED",
                ]);
            }
            definitions.push(column);
        }
        for _ in 0..self.below(4) {
            definitions.push(format!(
                "{}({})",
                self.pick(&["UNIQUE", "PRIMARY KEY ", "CONSTRAINT u UNIQUE"]),
                self.key(names)
            ));
        }
        let options = self.pick(&["", "", " WITHOUT ROWID", " WITHOUT ROWID", " STRICT", " strict, without rowid"]);
        (
            format!("CREATE TABLE t({}){options}", definitions.join(", ")),
            format!("CREATE INDEX i ON t({})", self.key(names)),
        )
    }
}
