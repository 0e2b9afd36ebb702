//! The pubscope binary: serves the dashboard on the embedded broker, Google's emulator or Google Cloud.

mod access_control;
#[cfg_attr(not(feature = "dashboard"), path = "no_assets.rs")]
mod assets;
mod backend;
mod cli;
mod connection;
mod demo;
mod health;
mod in_process;
mod listen;
mod logging;
mod proxy;
mod resource_limits;
mod token;
mod topology;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use axum::middleware::from_fn;
use clap::{CommandFactory, Parser};
use pubscope_server::log_request;

use crate::access_control::AccessControl;
use crate::backend::Backend;
use crate::cli::Cli;
use crate::health::Health;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = if let Some(shell) = cli.completions {
        clap_complete::generate(shell, &mut Cli::command(), "pubscope", &mut std::io::stdout());
        Ok(())
    } else if let Some(directory) = &cli.write_site {
        assets::write_site(directory)
    } else {
        serve(cli)
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pubscope: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn serve(cli: Cli) -> Result<()> {
    cli.validate_flags()?;
    let _log_flush_guard = logging::init_logging(cli.log)?;
    resource_limits::raise_file_descriptor_limit();
    let stop_signal = listen::register_stop_signals()?;
    let topologies = topology::load_topologies(&cli)?;
    let listeners = listen::bind_listeners(&cli).await?;
    let url = listeners.get_url()?;
    let backend = Backend::start(&cli)?;
    let access_control = Arc::new(AccessControl::new(&cli)?);
    let mut projects = cli.get_projects();
    projects.extend(topologies.iter().map(|(project, _)| project.clone()));
    let health = Health::default();
    let api = backend.build_router(&cli, projects, &url);
    let setup_client = backend.create_setup_client(&url, api.clone());
    let mut app = health.build_router().merge(api);
    if let Some(token) = &access_control.token {
        app = app.merge(token.build_router(&url));
    }
    let app = app.fallback(assets::serve_asset);
    let app = access_control::add_access_layers(app, access_control.clone()).layer(from_fn(log_request));

    let server = async {
        // Connections wait in the listen backlog until every declared resource exists.
        topology::apply_at_start(&cli, &setup_client, topologies, &health).await?;
        if cli.demo {
            demo::create_resources(&setup_client.with_project(&cli.get_first_project())).await?;
        }
        listeners.serve(app, backend.get_service_directory());
        if cli.demo {
            demo::start_traffic(&|service_name| {
                let credentials = access_control.create_internal_credentials(service_name);
                backend.create_internal_client(&url, credentials).with_project(&cli.get_first_project())
            });
        }
        let link = access_control.token.as_ref().map_or_else(|| format!("{url}/"), |token| token.format_link(&url));
        println!("pubscope is ready at {link}\n{}", backend.format_startup_message(&cli, &url));
        if !cli.no_open {
            // With no browser to open, the printed link is enough.
            std::thread::spawn(move || webbrowser::open(&link));
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = server => result,
        () = stop_signal => Ok(()),
    };
    backend.stop().await;
    result
}
