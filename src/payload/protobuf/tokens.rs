//! Splits `.proto` text into words, quoted strings and signs.

type Result<T = ()> = std::result::Result<T, String>;

pub struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub fn line(&self) -> usize {
        let read = &self.text[..self.text.len() - self.rest.len()];
        read.matches('\n').count() + 1
    }

    /// The next token; empty at the end.
    pub fn peek(&mut self) -> &'a str {
        self.skip_comments();
        let mut chars = self.rest.char_indices();
        let end = match chars.next() {
            Some((_, quote @ ('"' | '\''))) => loop {
                match chars.next() {
                    Some((_, '\\')) => _ = chars.next(),
                    Some((_, other)) if other != quote => {}
                    _ => break chars.next(),
                }
            },
            Some((_, first)) if is_in_word(first) => chars.find(|&(_, next)| !is_in_word(next)),
            _ => chars.next(),
        };
        end.map_or(self.rest, |(end, _)| &self.rest[..end])
    }

    fn skip_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let (comment, end) = match self.rest.split_at_checked(2) {
                Some(("//", comment)) => (comment, "\n"),
                Some(("/*", comment)) => (comment, "*/"),
                _ => return,
            };
            (_, self.rest) = comment.split_once(end).unwrap_or_default();
        }
    }

    pub fn next(&mut self) -> Result<&'a str> {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        match token {
            "" => Err("the text ends too early".into()),
            token => Ok(token),
        }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next().is_ok()
    }

    pub fn expect(&mut self, token: &str) -> Result {
        match self.next()? {
            found if found == token => Ok(()),
            found => Err(format!("{found:?} stands where {token:?} should")),
        }
    }

    pub fn name(&mut self) -> Result<String> {
        let word = self.next()?;
        self.rest_of_name(word)
    }

    /// The name that starts with `word`. A long one may be broken after a dot.
    pub fn rest_of_name(&mut self, word: &str) -> Result<String> {
        let mut name = word.to_owned();
        while name.ends_with('.') {
            name += self.next()?;
        }
        match name.chars().all(is_in_word) {
            true => Ok(name),
            false => Err(format!("{name:?} is not a name")),
        }
    }

    /// The content of a string, or of several in a row. Escapes are left as they are.
    pub fn string(&mut self) -> Result<String> {
        const QUOTES: [char; 2] = ['"', '\''];
        let mut text = self.next()?.trim_matches(QUOTES).to_owned();
        while self.peek().starts_with(QUOTES) {
            text += self.next()?.trim_matches(QUOTES);
        }
        Ok(text)
    }

    pub fn integer(&mut self) -> Result<i32> {
        let word = self.next()?;
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
        let number = match digits.split_at_checked(2) {
            Some(("0x" | "0X", hex)) => u32::from_str_radix(hex, 16),
            _ if digits.starts_with('0') => u32::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        let number = number
            .ok()
            .and_then(|number| (sign * i64::from(number)).try_into().ok());
        number.ok_or_else(|| format!("{word:?} is not a 32-bit number"))
    }

    /// Passes over everything up to and including an `end` that leaves no bracket open.
    pub fn skip_past(&mut self, end: &str) -> Result {
        let mut open = 0_usize;
        loop {
            let token = self.next()?;
            match token {
                "{" | "[" | "(" => open += 1,
                "}" | "]" | ")" => {
                    open = open
                        .checked_sub(1)
                        .ok_or_else(|| format!("{token:?} is out of place"))?;
                }
                _ => {}
            }
            if open == 0 && token == end {
                return Ok(());
            }
        }
    }
}

/// Connectors put hyphens in the names of packages.
fn is_in_word(sign: char) -> bool {
    sign.is_alphanumeric() || matches!(sign, '_' | '-' | '.')
}
