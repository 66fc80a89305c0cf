use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use ferrosql_dataset::{Error, ErrorKind, Result};

use super::statement::expand_bare_from;

/// A query's text in a form that may stand in brackets, on lines of its own. Its layout and comments are kept.
pub fn as_subquery(text: &str) -> Result<String> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::new(ErrorKind::Query, error))?;
    let semicolons: Vec<Location> =
        tokens.iter().filter(|token| token.token == Token::SemiColon).map(|token| token.span.start).collect();
    let written = tokens.len();
    expand_bare_from(&mut tokens);
    let mut result = String::from(if tokens.len() > written { "SELECT * " } else { "" });
    for (line, letters) in (1..).zip(text.split_inclusive('\n')) {
        let is_kept = |(column, _): &(u64, char)| semicolons.binary_search(&Location::new(line, *column)).is_err();
        result.extend((1..).zip(letters.chars()).filter(is_kept).map(|(_, letter)| letter));
    }
    Ok(result.trim().to_owned())
}
