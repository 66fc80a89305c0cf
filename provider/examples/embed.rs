//! Adds Ferroload tables to a DataFusion context of your own, and prints the result of one query.
//!
//! `cargo run -p ferrosql-provider --example embed -- "SELECT label, count(*) FROM 'flowers' GROUP BY label"`

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use ferrosql_provider::Access;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let query = std::env::args().nth(1).ok_or("give one SQL query as the argument")?;
    let builder = SessionStateBuilder::new_with_default_features();
    let context = SessionContext::new_with_state(ferrosql_provider::install(builder, &Access::default()).build());
    Ok(context.sql(&query).await?.show().await?)
}
