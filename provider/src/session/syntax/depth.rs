use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// Planning recurses once for each link of a chain such as `a OR b OR c`, and overflows the stack near 3,000.
const MAX_CHAIN: usize = 1000;

/// One pair of brackets.
#[derive(Default)]
struct Level {
    /// Set operations and joins, which a comma does not interrupt.
    tables: usize,
    /// Operators in the current expression, and the most in any so far.
    operators: usize,
    most_operators: usize,
    deepest_inside: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.tables + self.most_operators + self.deepest_inside
    }
}

/// It goes by the tokens, because even dropping too deep a syntax tree would overflow.
pub(in crate::session) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for token in tokens {
        match &token.token {
            Token::LParen => outer.push(std::mem::take(&mut level)),
            Token::RParen => {
                let inside = std::mem::replace(&mut level, outer.pop().unwrap_or_default()).depth();
                level.deepest_inside = level.deepest_inside.max(inside);
            }
            Token::Comma => level.operators = 0,
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN => level.tables += 1,
                Keyword::AND | Keyword::OR | Keyword::IS => level.operators += 1,
                Keyword::SELECT | Keyword::WHEN => level.operators = 0,
                _ => {}
            },
            Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::Mod
            | Token::StringConcat
            | Token::DoubleColon => {
                level.operators += 1;
            }
            _ => {}
        }
        level.most_operators = level.most_operators.max(level.operators);
        if level.depth() > MAX_CHAIN {
            return plan_err!(
                "the query chains more than {MAX_CHAIN} operators, joins or unions{}; use IN (…), VALUES or a registered table",
                token.span.start
            );
        }
    }
    Ok(())
}
