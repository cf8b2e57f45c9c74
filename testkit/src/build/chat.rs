//! The store of a chat assistant: the kind of file that people bring.

use std::ops::Range;

use super::prose::prose;
use super::{Script, Settings};
use crate::Choices;
use crate::sqlite::literal;

const SCHEMA: &str = "
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    title TEXT,
    prompt_id INTEGER REFERENCES prompts(id),
    opened_at REAL NOT NULL,
    tokens INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions(id),
    speaker TEXT NOT NULL CHECK (speaker IN ('user', 'assistant')),
    body TEXT,
    sent_at REAL NOT NULL
);
CREATE TABLE prompts (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE TABLE routes (
    channel TEXT NOT NULL,
    peer TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions(id),
    PRIMARY KEY (channel, peer)
) WITHOUT ROWID;
CREATE INDEX messages_by_session ON messages(session_id, sent_at);
CREATE INDEX sessions_by_age ON sessions(opened_at DESC);
CREATE VIEW session_sizes AS SELECT session_id, count(*) AS messages FROM messages GROUP BY session_id;
CREATE VIRTUAL TABLE search USING fts5(body);
CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
    INSERT INTO search(rowid, body) VALUES (new.id, new.body);
END;
CREATE TRIGGER message_edited AFTER UPDATE OF body ON messages BEGIN
    UPDATE search SET body = new.body WHERE rowid = new.id;
END;
CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN
    DELETE FROM search WHERE rowid = old.id;
END;";

const MESSAGES_PER_SESSION: usize = 4;

impl Script {
    /// A chat store that has had about `sessions` sessions (12 or more), of four messages each.
    ///
    /// Its tables are `sessions`, `messages`, `prompts`, `routes` (WITHOUT ROWID) and `search` (FTS5, kept by triggers).
    pub fn chat(settings: Settings, sessions: usize) -> Self {
        let mut chat = Chat { choices: Choices::seeded(0xc4a7), page_size: settings.page_size };
        let sessions = sessions.max(12);
        let (old, newer) = (sessions * 3 / 4, sessions * 7 / 8);
        let prompts = ["brief", "patient", "formal"].map(|name| {
            format!("INSERT INTO prompts(name, body) VALUES ('{name}', {});", literal(&prose(&mut chat.choices, 90)))
        });
        let past = vec![SCHEMA.to_owned() + &prompts.concat(), chat.converse(0..old), forget(2..3)];
        let recent = vec![
            chat.converse(old..newer),
            "UPDATE messages SET body = body || ' (edited)' WHERE id % 17 = 0;
             UPDATE sessions SET tokens = tokens + 1000 WHERE rowid % 5 = 0;"
                .to_owned(),
            chat.converse(newer..sessions),
            forget(old / 3..old * 2 / 3),
            "UPDATE sessions SET title = title || ' (archived)' WHERE rowid = 1;".to_owned(),
        ];
        let unfinished =
            chat.converse(sessions..sessions + 1) + "UPDATE sessions SET title = 'never saved' WHERE rowid < 9;";
        Self { settings, past, recent, unfinished }
    }
}

struct Chat {
    choices: Choices,
    page_size: usize,
}

impl Chat {
    fn converse(&mut self, sessions: Range<usize>) -> String {
        let mut sql = String::new();
        for number in sessions {
            let (id, opened) = (session_id(number), 1_760_000_000 + number * 5_400);
            let channel = self.choices.among(&["terminal", "mail", "web"]);
            let (title, tokens) = (literal(&prose(&mut self.choices, 48)), self.choices.below(90_000));
            sql += &format!(
                "INSERT INTO sessions VALUES ({id}, '{channel}', {title}, {}, {opened}.5, {tokens});
                 INSERT INTO routes VALUES ('{channel}', 'peer-{number:04}@example.org', {id});",
                number % 3 + 1
            );
            for turn in 0..MESSAGES_PER_SESSION {
                let pasted = number % 12 == 1 && turn == 1;
                let len = if pasted { self.page_size * 5 / 2 } else { self.choices.within(20..=110) };
                let (speaker, body) = (["user", "assistant"][turn % 2], literal(&prose(&mut self.choices, len)));
                sql += &format!(
                    "INSERT INTO messages VALUES (NULL, {id}, '{speaker}', {body}, {}.25);",
                    opened + turn * 40
                );
            }
        }
        sql
    }
}

fn session_id(number: usize) -> String {
    format!("'s-{:08x}'", (number as u32 + 1).wrapping_mul(0x9e37_79b1))
}

fn forget(sessions: Range<usize>) -> String {
    let ids = sessions.map(session_id).collect::<Vec<_>>().join(", ");
    format!(
        "DELETE FROM messages WHERE session_id IN ({ids}); DELETE FROM routes WHERE session_id IN ({ids});
         DELETE FROM sessions WHERE id IN ({ids});"
    )
}
