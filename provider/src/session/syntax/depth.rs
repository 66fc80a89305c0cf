//! Refuses a statement that would overflow the stack. It goes by the tokens, because even parsing one or dropping its
//! syntax tree would.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Planning recurses once for each link of a chain such as `a OR b OR c`, and overflows the stack near 3,000.
const MAX_CHAIN: usize = 1000;
/// The parser has its own limit of 50 for expressions and queries, and none for types.
const MAX_BRACKETS: usize = 100;

/// One pair of brackets, or a `CASE`.
#[derive(Default)]
struct Level {
    is_case: bool,
    is_in_from: bool,
    awaits_upper_bound: bool,
    /// Set operations, joins and named queries, which a comma does not interrupt.
    tables: usize,
    /// In the current expression: each `AND` and `OR`, and the other operators since the last of those.
    conditions: usize,
    operators: usize,
    /// The most of both in any expression so far.
    most_operators: usize,
    deepest_inside: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.tables + self.most_operators + self.deepest_inside
    }

    /// `previous` is the token before, if that is a keyword.
    fn note(&mut self, token: &Token, previous: Keyword) {
        use Keyword::*;
        match (token, keyword(token)) {
            (Token::Comma, _) | (_, WHEN) => {
                self.tables += usize::from(self.is_in_from);
                (self.conditions, self.operators) = (0, 0);
            }
            (_, SELECT) => (self.is_in_from, self.conditions, self.operators) = (false, 0, 0),
            (_, VALUES | WHERE | GROUP | ORDER) => self.is_in_from = false,
            (_, FROM) => self.is_in_from |= previous != DISTINCT,
            (_, UNION | EXCEPT | INTERSECT | MINUS | JOIN | APPLY | PIVOT | UNPIVOT | EXPLAIN) => self.tables += 1,
            (Token::Lt, _) if matches!(previous, STRUCT | ARRAY) => self.tables += 1,
            (_, AND) if std::mem::take(&mut self.awaits_upper_bound) => {}
            (_, AND | OR) => (self.conditions, self.operators) = (self.conditions + 1, 0),
            (_, BETWEEN) => (self.awaits_upper_bound, self.operators) = (true, self.operators + 1),
            (_, NULL) if previous == NOT => self.operators += 1,
            (_, IS | IN | LIKE | ILIKE | RLIKE | REGEXP | SIMILAR | XOR | ZONE | OVERLAPS | OPERATOR | MEMBER) => {
                self.operators += 1;
            }
            (Token::Word(_) | Token::Number(..) | Token::Placeholder(_) | Token::Period | Token::SemiColon, _) => {}
            (Token::SingleQuotedString(_) | Token::HexStringLiteral(_) | Token::EscapedStringLiteral(_), _) => {}
            _ => self.operators += 1,
        }
    }
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

pub(in crate::session) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut level, mut outer, mut previous) = (Level::default(), Vec::new(), Keyword::NoKeyword);
    for TokenWithSpan { token, span } in tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        let is_case = keyword(token) == Keyword::CASE;
        if is_case || matches!(token, Token::LParen | Token::LBracket | Token::LBrace) {
            level.tables += usize::from(matches!(previous, Keyword::AS | Keyword::MATERIALIZED));
            level.operators += usize::from(*token == Token::LBracket);
            outer.push(std::mem::replace(&mut level, Level { is_case, ..Level::default() }));
        } else if matches!(token, Token::RParen | Token::RBracket | Token::RBrace)
            || level.is_case && keyword(token) == Keyword::END
        {
            let inside = std::mem::replace(&mut level, outer.pop().unwrap_or_default()).depth();
            level.deepest_inside = level.deepest_inside.max(inside);
        } else {
            level.note(token, previous);
        }
        previous = keyword(token);
        level.most_operators = level.most_operators.max(level.conditions + level.operators);
        if outer.len() > MAX_BRACKETS {
            return plan_err!("the query has more than {MAX_BRACKETS} levels of nesting{}", span.start);
        }
        if level.depth() > MAX_CHAIN {
            return plan_err!(
                "the query chains more than {MAX_CHAIN} operators, joins or unions{}; use IN (…), VALUES or a registered table",
                span.start
            );
        }
    }
    Ok(())
}
