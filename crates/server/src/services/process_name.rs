//! Names a process after its script or program. No other argument is used, since arguments may hold secrets.

use std::path::{Component, Path};

const MAX_NAME_CHARS: usize = 60;
const INTERPRETERS: [&str; 10] = ["node", "nodejs", "deno", "bun", "python", "ruby", "php", "perl", "java", "dotnet"];
const SCRIPT_EXTENSIONS: [&str; 11] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "php", "pl", "jar", "dll"];
/// The options whose value is a separate argument that could be mistaken for the script.
const VALUE_OPTIONS: [&str; 9] =
    ["-r", "--require", "--import", "--loader", "--env-file", "-cp", "-classpath", "-W", "-X"];
/// With these options, the command line has source code in place of a script.
const INLINE_CODE_OPTIONS: [&str; 6] = ["-", "-c", "-e", "--eval", "-p", "--print"];
/// Many services have a script with one of these names, so the name of its directory is added.
const GENERIC_STEMS: [&str; 5] = ["index", "main", "app", "server", "__main__"];
const GENERIC_DIRECTORIES: [&str; 5] = ["src", "dist", "build", "lib", "bin"];

/// `arguments` are those after the interpreter's own name.
fn find_script(arguments: &[String]) -> Option<&str> {
    let mut arguments = arguments.iter().map(String::as_str).filter(|argument| *argument != "run");
    let mut may_be_option_value = false;
    while let Some(argument) = arguments.next() {
        match argument {
            "-m" | "-jar" => return arguments.next(),
            _ if INLINE_CODE_OPTIONS.contains(&argument) => return None,
            _ if VALUE_OPTIONS.contains(&argument) => drop(arguments.next()),
            _ if argument.starts_with('-') => may_be_option_value = !argument.contains('='),
            _ => {
                let has_extension = argument.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end));
                let is_path = argument.chars().all(|char| char.is_alphanumeric() || "/._-@ ".contains(char));
                return (is_path && (has_extension || !may_be_option_value)).then_some(argument);
            }
        }
    }
    None
}

fn format_script_name(script: &Path) -> Option<String> {
    let file_name = script.file_name()?.to_str()?;
    let is_generic = GENERIC_STEMS.contains(&script.file_stem()?.to_str()?);
    let mut directories = script.components().rev().skip(1).filter_map(|component| match component {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    Some(match directories.find(|name| is_generic && !GENERIC_DIRECTORIES.contains(name)) {
        Some(directory) => format!("{directory}/{file_name}"),
        None => file_name.into(),
    })
}

/// `command_line` starts with the program's own name.
pub(super) fn format_process_name(program: &Path, command_line: &[String], working_directory: &Path) -> Option<String> {
    let program_name = program.file_name()?.to_str()?.trim_end_matches(" (deleted)");
    let unversioned_name = program_name.trim_end_matches(|char: char| char.is_ascii_digit() || char == '.');
    let script = find_script(command_line.get(1..).unwrap_or_default());
    let script = script.filter(|_| INTERPRETERS.contains(&unversioned_name));
    let script_name = script.and_then(|script| format_script_name(&working_directory.join(script)));
    Some(format!("{:.MAX_NAME_CHARS$}", script_name.as_deref().unwrap_or(program_name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_named_after_its_script_or_program_and_no_other_argument() {
        let cases = [
            ("/usr/bin/python3.12 -u jobs/order.py --token secret", "order.py"),
            ("python3 -m shop.worker secret", "shop.worker"),
            ("python3 /usr/bin/gunicorn secret.py", "gunicorn"),
            ("python3 -c secret secret.py", "python3"),
            ("python3 -uc key='secret.py", "python3"),
            ("node --require ./tracing.js payment.js secret.js", "payment.js"),
            ("node --unknown-option secret payment.js", "node"),
            ("node ./dist/index.js", "payment/index.js"),
            ("deno run --allow-net mail.ts", "mail.ts"),
            ("java -Dpassword=secret -jar target/billing.jar", "billing.jar"),
            ("/opt/shipping secret.py", "shipping"),
        ];
        for (command, expected) in cases {
            let command_line: Vec<String> = command.split(' ').map(String::from).collect();
            let name = format_process_name(Path::new(&command_line[0]), &command_line, Path::new("/shop/payment"));
            assert_eq!(name.as_deref(), Some(expected), "{command}");
        }
    }
}
