//! From SQL text to a logical plan.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{ParamValues, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{TableFactor, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use ferrosql_dataset::Access;

use super::confine::Confinement;
use super::names::{Spellings, restore_aliases};
use super::syntax::{Repairs, check_depth};
use crate::relations::{Params, Pins, Relations};
use crate::write::Destination;

/// For a statement that writes to a dataset, this is the plan of its query, and where the rows go.
pub(super) async fn plan(
    mut state: SessionState,
    access: Access,
    text: &str,
    params: Params,
    pins: Arc<Pins>,
) -> Result<(LogicalPlan, Option<Destination>)> {
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?;
    check_depth(&tokens)?;
    bind_placeholders(&mut tokens, &params)?;
    expand_describe(&mut tokens);
    expand_bare_from(&mut tokens);
    let mut as_written = parse(tokens.clone())?;
    let confinement = Confinement::of(&state);
    confinement.iter().try_for_each(|confinement| confinement.check_syntax(&as_written))?;

    let relations = Arc::new(Relations::for_statement(access.clone(), params.clone(), pins));
    let mut spellings = Spellings::default();
    // A table whose name is in another case is found below, once that has been respelled.
    Destination::take_from(&mut as_written, &state, &access).await?;
    visit(&mut as_written, &mut Tables { relations: &relations, spellings: &mut spellings })?;
    spellings.add_registered(&state, &tokens).await?;
    spellings.unify(&mut tokens);

    let mut statement = parse(tokens)?;
    let destination = Destination::take_from(&mut statement, &state, &access).await?;
    visit(&mut statement, &mut Repairs(&relations))?;
    state.register_relation_planner(relations)?;
    let mut plan = state.statement_to_plan(statement).await?;
    if !params.is_empty() {
        plan = plan.with_param_values(ParamValues::from(params))?;
    }
    let plan = restore_aliases(plan, &as_written)?;
    confinement.iter().try_for_each(|confinement| confinement.check_plan(&plan))?;
    Ok((destination.iter().try_fold(plan, |plan, destination| destination.name_columns(plan))?, destination))
}

/// The parser takes these for the start of clauses that DataFusion has not, or not there. They are likely column names.
fn free_column_names(tokens: &mut [TokenWithSpan]) {
    let mut words =
        tokens.iter_mut().map(|at| &mut at.token).filter(|token| !matches!(token, Token::Whitespace(_))).peekable();
    let mut follows_comma = false;
    while let Some(token) = words.next() {
        let is_before_by = matches!(words.peek(), Some(Token::Word(next)) if next.keyword == Keyword::BY);
        if let Token::Word(word) = &mut *token {
            word.keyword = match word.keyword {
                Keyword::CLUSTER | Keyword::DISTRIBUTE | Keyword::SORT | Keyword::TOP if !is_before_by => {
                    Keyword::NoKeyword
                }
                Keyword::EXCLUDE | Keyword::MINUS | Keyword::VIEW if follows_comma => Keyword::NoKeyword,
                other => other,
            };
        }
        follows_comma = *token == Token::Comma;
    }
}

fn parse(mut tokens: Vec<TokenWithSpan>) -> Result<Statement> {
    free_column_names(&mut tokens);
    let mut statements = DFParserBuilder::new(tokens).build()?.parse_statements()?;
    match (statements.pop_front(), statements.len()) {
        (Some(statement), 0) => Ok(statement),
        (None, _) => plan_err!("the SQL text holds no statement"),
        (_, more) => plan_err!("the SQL text holds {} statements; run them one at a time", more + 1),
    }
}

/// Numbers each `?`, and checks that placeholders and values match.
fn bind_placeholders(tokens: &mut [TokenWithSpan], params: &Params) -> Result<()> {
    let (mut used, mut question_marks) = (BTreeSet::new(), 0);
    for token in tokens {
        if let Token::Placeholder(name) = &mut token.token {
            if name == "?" {
                question_marks += 1;
                *name = format!("${question_marks}");
            }
            if !params.contains_key(&name[1..]) {
                return plan_err!("params has no value for the placeholder {name}");
            }
            used.insert(name[1..].to_owned());
        }
    }
    match params.keys().filter(|name| !used.contains(*name)).min() {
        Some(unused) => plan_err!("params has a value for ${unused}, which the query does not use"),
        None => Ok(()),
    }
}

/// DataFusion's `DESCRIBE` takes a table's name or a query, and a path is neither.
fn expand_describe(tokens: &mut Vec<TokenWithSpan>) {
    let mut words = tokens.iter().enumerate().filter(|(_, token)| !matches!(token.token, Token::Whitespace(_)));
    if let (Some((_, first)), Some((position, second))) = (words.next(), words.next())
        && matches!(&first.token, Token::Word(word) if word.keyword == Keyword::DESCRIBE)
        && matches!(second.token, Token::SingleQuotedString(_))
    {
        let select = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        tokens.splice(position..position, select.map(TokenWithSpan::wrap));
    }
}

/// The parser takes `FROM t` for `SELECT * FROM t` only where no clause follows.
pub(super) fn expand_bare_from(tokens: &mut Vec<TokenWithSpan>) {
    // For each open parenthesis, the `FROM` with which its query began, until a `SELECT` follows.
    let (mut open, mut bare) = (vec![None], BTreeSet::new());
    let mut begins_a_query = true;
    let words = tokens.iter().map(|at| &at.token).enumerate().filter(|(_, at)| !matches!(at, Token::Whitespace(_)));
    for (position, token) in words {
        match (token, open.last_mut()) {
            (Token::LParen, _) => open.push(None),
            (Token::RParen, _) => bare.extend(open.pop().flatten()),
            (Token::Word(word), Some(from)) if word.keyword == Keyword::SELECT => *from = None,
            (Token::Word(word), Some(from)) if word.keyword == Keyword::FROM && begins_a_query => {
                *from = Some(position)
            }
            _ => {}
        }
        begins_a_query = token == &Token::LParen;
    }
    bare.extend(open.into_iter().flatten());
    for (position, token) in std::mem::take(tokens).into_iter().enumerate() {
        if bare.contains(&position) {
            tokens.extend([Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
        }
        tokens.push(token);
    }
}

fn visit(statement: &mut Statement, visitor: &mut impl VisitorMut<Break = DataFusionError>) -> Result<()> {
    let outcome = match statement {
        Statement::Statement(inner) => inner.visit(visitor),
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(visitor),
        _ => return Ok(()),
    };
    outcome.break_value().map_or(Ok(()), Err)
}

/// Opens the datasets that a statement names, to learn how their columns are spelled.
struct Tables<'a> {
    relations: &'a Relations,
    spellings: &'a mut Spellings,
}

impl VisitorMut for Tables<'_> {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<Self::Break> {
        match self.relations.open(relation) {
            Ok(Some(table)) => self.spellings.add_table(&table.short_name, &table.provider.schema()),
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}
