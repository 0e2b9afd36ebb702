//! `--topology` and `PUBSUB_PROJECT1`: applied at startup, and again after the emulator has been unreachable.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::body::Bytes;
use pubscope_client::{Client, Code, SignedDuration, Step, Topology};
use pubscope_formats::topology::{UnknownFields, parse_topology_file, parse_topology_variable};

use crate::cli::{Cli, read_env_var};
use crate::health::Health;

/// The emulator takes longer than this to start, so every restart is detected.
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_millis(300);
const HEALTH_CHECK_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);
const MAX_PRINTED_STEPS: usize = 40;

/// Each topology with its project id.
type ProjectTopologies = Vec<(String, Topology)>;

/// Parses every topology, so that an invalid one fails startup before any is applied.
pub fn load_topologies(cli: &Cli) -> Result<ProjectTopologies> {
    let mut topologies = Vec::new();
    if let Some(path) = &cli.topology {
        let contents = std::fs::read(path).with_context(|| format!("Can't read {}", path.display()))?;
        ensure!(!cli.get_projects().is_empty(), "On Google Cloud, --topology needs --project.");
        let unknown_fields = if cli.google { UnknownFields::PassThrough } else { UnknownFields::Reject };
        let topology =
            parse_topology_file(&contents, unknown_fields).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        topologies.push((cli.get_first_project(), topology));
    }
    if !cli.google {
        for number in 1.. {
            let name = format!("PUBSUB_PROJECT{number}");
            let Some(value) = read_env_var(&name) else { break };
            let project_and_topology = parse_topology_variable(&value)
                .map_err(|error| anyhow!("{name}: {error} Write it as project,topic,topic:subscription."))?;
            topologies.push(project_and_topology);
        }
    }
    ensure!(
        topologies.is_empty() || !cli.read_only || cli.is_embedded(),
        "--read-only changes nothing on the emulator or Google Cloud, so it can't apply a topology."
    );
    Ok(topologies)
}

fn print_steps(project: &str, steps: &[Step]) {
    for step in steps.iter().take(MAX_PRINTED_STEPS) {
        eprintln!("{project}: {step}");
    }
    if steps.len() > MAX_PRINTED_STEPS {
        eprintln!("{project}: and {} more", steps.len() - MAX_PRINTED_STEPS);
    }
}

async fn apply_topologies(client: &Client, topologies: &ProjectTopologies) -> pubscope_client::Result<()> {
    for (project, topology) in topologies {
        let steps = client.with_project(project).apply(topology).await?;
        print_steps(project, &steps);
    }
    Ok(())
}

async fn apply_if_confirmed(client: &Client, topology: &Topology) -> Result<()> {
    let steps = client.plan_topology(topology).await?;
    let project = client.project();
    for step in &steps {
        eprintln!("{project}: {step}");
    }
    if !steps.iter().any(Step::is_change) {
        return Ok(());
    }
    let mut confirmation = String::new();
    if std::io::stdin().is_terminal() {
        eprint!("To do this on Google Cloud, type the project's id: ");
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // Reads on a detached thread, so that Ctrl+C still ends the program.
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        confirmation = receiver.await?.transpose()?.unwrap_or_default();
    }
    if confirmation.trim() == project {
        client.execute_plan(&steps).await?;
    } else {
        eprintln!(
            "Nothing was applied: that needs a confirmation, in a terminal or under Import / export in the dashboard."
        );
    }
    Ok(())
}

async fn reapply_after_emulator_restart(
    emulator_client: Client,
    setup_client: Client,
    topologies: ProjectTopologies,
    mut is_pending: bool,
    health: Health,
) {
    loop {
        health.set_topology_pending(is_pending);
        tokio::time::sleep(HEALTH_CHECK_INTERVAL).await;
        let response = emulator_client.send_json_request("GET", "/", Bytes::new()).await;
        if response.is_err_and(|error| error.code() == Code::Unavailable) {
            is_pending = true;
        } else if is_pending {
            match apply_topologies(&setup_client, &topologies).await {
                Ok(()) => is_pending = false,
                Err(error) => {
                    is_pending = error.is_outcome_unknown();
                    tracing::warn!(%error, "Failed to apply the topology");
                }
            }
        }
    }
}

pub async fn apply_at_start(
    cli: &Cli,
    setup_client: &Client,
    topologies: ProjectTopologies,
    health: &Health,
) -> Result<()> {
    match (cli.get_emulator_address(), topologies.first()) {
        (_, None) => {}
        (_, Some((project, topology))) if cli.google => {
            apply_if_confirmed(&setup_client.with_project(project), topology).await?
        }
        (None, _) => apply_topologies(setup_client, &topologies).await?,
        (Some(address), _) => {
            let setup_client = setup_client.without_retries();
            let emulator_client = Client::new(&address, "").with_timeout(HEALTH_CHECK_TIMEOUT);
            let is_unreachable = match apply_topologies(&setup_client, &topologies).await {
                Ok(()) => false,
                Err(error) if error.is_outcome_unknown() => true,
                Err(error) => return Err(error.into()),
            };
            if is_unreachable {
                eprintln!("Waiting for the emulator at {address}, to apply the topology.");
            }
            health.set_topology_pending(is_unreachable);
            tokio::spawn(reapply_after_emulator_restart(
                emulator_client,
                setup_client,
                topologies,
                is_unreachable,
                health.clone(),
            ));
        }
    }
    Ok(())
}
