//! A finished command.

use std::process::Output;

use serde_json::Value;

#[derive(Debug)]
#[must_use = "check the exit status"]
pub struct Done {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Self {
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            status: output.status.code(),
            out,
            err,
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert_eq!(
            self.status,
            Some(status),
            "\n{:.3000}\n{:.3000}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.exits(0)
    }

    /// Standard error holds each of these.
    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Self {
        parts.iter().for_each(|part| {
            assert!(
                self.err.contains(part),
                "no `{part}` in:\n{:.3000}",
                self.err
            )
        });
        self
    }

    /// Standard output holds each of these.
    #[track_caller]
    pub fn prints(&self, parts: &[&str]) -> &Self {
        parts.iter().for_each(|part| {
            assert!(
                self.out.contains(part),
                "no `{part}` in:\n{:.3000}",
                self.out
            )
        });
        self
    }

    /// Neither stream holds any of these.
    #[track_caller]
    pub fn omits(&self, parts: &[&str]) -> &Self {
        parts.iter().for_each(|part| {
            assert!(
                !self.err.contains(part) && !self.out.contains(part),
                "`{part}` in: {self:?}"
            )
        });
        self
    }

    pub fn words(&self) -> Vec<&str> {
        self.out
            .lines()
            .filter_map(|line| line.split(' ').nth(1))
            .collect()
    }

    /// It succeeded, with these words after the objects' names.
    #[track_caller]
    pub fn reports(&self, words: &str) -> &Self {
        assert_eq!(self.ok().words().join(" "), words, "\n{}", self.out);
        self
    }

    /// The JSON values on standard output.
    pub fn values(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(&self.out)
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.ok().values()[0]["items"].as_array().unwrap().clone()
    }
}
