//! The command line. Each flag has a `PUBSCOPE_*` variable.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Parser;
use clap::builder::FalseyValueParser;
use pubscope_model::Status;

use crate::logging::LogLevel;

const EXAMPLES: &str = "Examples:
  pubscope --demo                          a live pipeline to look around in
  pubscope                                 a local broker; give services PUBSUB_EMULATOR_HOST=localhost:8085
  pubscope --in-memory --topology t.yaml   the same for tests, with topics and subscriptions from a file
  pubscope --emulator --project my-app     Google's emulator
  pubscope --google --project prod --read-only";

const DEFAULT_BROKER_PORT: u16 = 8085;
/// With `--emulator` or `--google`.
const DEFAULT_PROXY_PORT: u16 = 8185;

#[derive(Debug, Parser)]
#[command(name = "pubscope", version, about, after_help = EXAMPLES)]
pub struct Cli {
    /// Run example publishers and consumers on the embedded broker, in memory
    #[arg(long, env = "PUBSCOPE_DEMO", value_parser = FalseyValueParser::new(), help_heading = "Embedded broker")]
    pub demo: bool,
    /// Where the broker keeps its state [default: pubscope in your data directory]
    #[arg(long, env = "PUBSCOPE_DATA_DIR", value_name = "DIR", help_heading = "Embedded broker")]
    pub data_dir: Option<PathBuf>,
    /// Keep nothing on disk, and allow POST /pubscope/reset
    #[arg(long, env = "PUBSCOPE_IN_MEMORY", value_parser = FalseyValueParser::new(), help_heading = "Embedded broker")]
    pub in_memory: bool,
    /// Where BigQuery and Cloud Storage subscriptions write [default: exports in the data directory; in memory,
    /// a temporary directory]
    #[arg(long, env = "PUBSCOPE_EXPORT_DIR", value_name = "DIR", help_heading = "Embedded broker")]
    pub export_dir: Option<PathBuf>,
    /// Reject a publish or a seek once messages and statistics use this much memory
    #[arg(
        long,
        env = "PUBSCOPE_MEMORY_LIMIT",
        value_name = "MB",
        default_value_t = 4_000,
        help_heading = "Embedded broker"
    )]
    pub memory_limit: usize,
    /// Keep recent messages and their outcomes in this much memory, for History. 0 turns recording off
    #[arg(long, env = "PUBSCOPE_HISTORY_LIMIT", value_name = "MB", default_value_t = 256)]
    #[arg(help_heading = "Embedded broker")]
    pub history_limit: usize,

    /// Use Google's emulator [default: $PUBSUB_EMULATOR_HOST, else localhost:8085]
    #[arg(long, env = "PUBSCOPE_EMULATOR", value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "")]
    #[arg(help_heading = "Google's emulator")]
    pub emulator: Option<String>,
    /// Create no shadow subscriptions; the backlog is then unknown, and Browse is off
    #[arg(long, env = "PUBSCOPE_NO_SHADOWS", value_parser = FalseyValueParser::new())]
    #[arg(help_heading = "Google's emulator")]
    pub no_shadows: bool,

    /// Use Google Cloud, with Application Default Credentials
    #[arg(long, env = "PUBSCOPE_GOOGLE", value_parser = FalseyValueParser::new(), help_heading = "Google Cloud")]
    pub google: bool,
    /// Pub/Sub's endpoint, such as a regional one
    #[arg(long, env = "PUBSCOPE_ENDPOINT", value_name = "URL", help_heading = "Google Cloud")]
    pub endpoint: Option<String>,
    /// Cloud Monitoring's endpoint
    #[arg(long, env = "PUBSCOPE_MONITORING_ENDPOINT", value_name = "URL", help_heading = "Google Cloud")]
    pub monitoring_endpoint: Option<String>,
    /// The project that quota is charged to [default: the one that the credentials name, if any]
    #[arg(long, env = "PUBSCOPE_QUOTA_PROJECT", value_name = "ID", help_heading = "Google Cloud")]
    pub quota_project: Option<String>,

    /// A project to show and watch; repeatable [default: $GOOGLE_CLOUD_PROJECT]
    #[arg(long, env = "PUBSCOPE_PROJECT", value_name = "ID", value_delimiter = ',', value_parser = parse_project_id)]
    project: Vec<String>,
    /// The port to serve on; 0 picks a free one [default: 8085, or 8185 with --emulator or --google]
    #[arg(long, env = "PUBSCOPE_PORT", value_name = "N")]
    port: Option<u16>,
    /// The address to serve on [default: loopback, IPv4 and IPv6]
    #[arg(long, env = "PUBSCOPE_HOST", value_name = "ADDR", value_parser = parse_ip_address)]
    pub host: Option<IpAddr>,
    /// Create the topics and subscriptions in a YAML or JSON file, where they are missing
    #[arg(long, env = "PUBSCOPE_TOPOLOGY", value_name = "FILE")]
    pub topology: Option<PathBuf>,
    /// Reject every request that changes resources or messages, pulls included
    #[arg(long, env = "PUBSCOPE_READ_ONLY", value_parser = FalseyValueParser::new())]
    pub read_only: bool,
    /// Don't open a browser
    #[arg(long, env = "PUBSCOPE_NO_OPEN", value_parser = FalseyValueParser::new())]
    pub no_open: bool,
    /// Let pages from this origin call the API; repeatable
    #[arg(long, env = "PUBSCOPE_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',', value_parser = parse_origin)]
    pub allow_origin: Vec<String>,
    /// Also accept this name in the Host header; repeatable
    #[arg(long, env = "PUBSCOPE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// What to log on standard error; warn logs each failure, debug each request
    #[arg(long, env = "PUBSCOPE_LOG", value_name = "LEVEL", default_value = "warn", ignore_case = true)]
    pub log: LogLevel,
    /// Print completions for a shell, and exit
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    /// Write the dashboard as static files, and exit
    #[arg(long, value_name = "DIR")]
    pub write_site: Option<PathBuf>,
}

/// Why a flag's value is invalid. Clap adds the flag's name and the value.
#[derive(Debug, thiserror::Error)]
enum FlagValueError {
    /// The value breaks Pub/Sub's rules for a project id.
    #[error("{}", .0.message)]
    ProjectId(Status),
    /// The value is neither an IP address nor `localhost`.
    #[error("expected an IP address, such as 0.0.0.0")]
    IpAddress,
    /// The value is not a URL with a scheme and a host.
    #[error("expected a URL, such as https://app.example.com")]
    Origin,
}

fn parse_project_id(text: &str) -> Result<String, FlagValueError> {
    let project_id = text.trim();
    pubscope_model::validate_project_id(project_id).map_err(FlagValueError::ProjectId)?;
    Ok(project_id.into())
}

fn parse_ip_address(text: &str) -> Result<IpAddr, FlagValueError> {
    let literal = if text == "localhost" { "127.0.0.1" } else { text.trim_matches(['[', ']']) };
    literal.parse().map_err(|_| FlagValueError::IpAddress)
}

fn parse_origin(text: &str) -> Result<String, FlagValueError> {
    let origin = url::Url::parse(text.trim()).map_err(|_| FlagValueError::Origin)?.origin();
    if !origin.is_tuple() {
        return Err(FlagValueError::Origin);
    }
    Ok(origin.ascii_serialization())
}

/// Returns `None` if the variable is unset or blank.
pub fn read_env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Cli {
    /// Checked here and not by clap, for which a variable that is set to `false` would count as given.
    pub fn validate_flags(&self) -> anyhow::Result<()> {
        let uses_emulator = self.get_emulator_address().is_some();
        let has_data_dir = self.data_dir.is_some();
        let has_google_flags =
            self.endpoint.is_some() || self.monitoring_endpoint.is_some() || self.quota_project.is_some();
        let conflicts = [
            (uses_emulator && self.google, "Choose one of --emulator and --google."),
            (
                !self.is_embedded() && (self.demo || has_data_dir || self.in_memory),
                "--demo, --data-dir and --in-memory are for the embedded broker.",
            ),
            (
                has_data_dir && (self.demo || self.in_memory),
                "--demo and --in-memory keep nothing on disk, so they take no --data-dir.",
            ),
            (has_google_flags && !self.google, "--endpoint, --monitoring-endpoint and --quota-project need --google."),
            (
                self.google && self.host.is_some_and(|host| !host.is_loopback()),
                "--google serves on loopback only, since it acts with your credentials. Drop --host.",
            ),
            (self.google && !self.allow_origin.is_empty(), "--google answers only its own page. Drop --allow-origin."),
        ];
        for (is_conflict, error_message) in conflicts {
            anyhow::ensure!(!is_conflict, "{error_message} A PUBSCOPE_* variable counts as its flag.");
        }
        Ok(())
    }

    pub fn is_embedded(&self) -> bool {
        self.get_emulator_address().is_none() && !self.google
    }

    pub fn get_port(&self) -> u16 {
        self.port.unwrap_or(if self.is_embedded() { DEFAULT_BROKER_PORT } else { DEFAULT_PROXY_PORT })
    }

    pub fn get_emulator_address(&self) -> Option<String> {
        match self.emulator.as_deref()? {
            "0" | "false" => None,
            "" | "1" | "true" => Some(read_env_var("PUBSUB_EMULATOR_HOST").unwrap_or("localhost:8085".into())),
            address => Some(address.into()),
        }
    }

    /// Returns the `--project` values, else `GOOGLE_CLOUD_PROJECT`, else `demo` where a project is needed, else none.
    pub fn get_projects(&self) -> Vec<String> {
        if !self.project.is_empty() {
            return self.project.clone();
        }
        if let Some(project_id) = read_env_var("GOOGLE_CLOUD_PROJECT").and_then(|id| parse_project_id(&id).ok()) {
            return vec![project_id];
        }
        let needs_project = self.demo || (self.topology.is_some() && !self.google);
        if needs_project { vec!["demo".into()] } else { Vec::new() }
    }

    pub fn get_first_project(&self) -> String {
        self.get_projects().into_iter().next().unwrap_or_default()
    }
}
