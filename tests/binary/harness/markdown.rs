//! Extracts and runs the manual's code blocks, and checks its links.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{DOCKET_BINARY, ServerProcess, assert_exit_status, create_command};

/// Returns the fenced code blocks of `page` that are in `language`.
pub fn extract_code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced_blocks = page.split("```").skip(1).step_by(2);
    let code_blocks = Vec::from_iter(
        fenced_blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')),
    );
    assert!(!code_blocks.is_empty(), "the page has no {language} code block");
    code_blocks
}

/// Runs `script` with Bash in `directory` against `process`, and returns its output.
pub fn run_script(directory: &Path, process: &ServerProcess, script: &str) -> String {
    let script = script.replace("127.0.0.1:7421", &process.http_address);
    let path = format!(
        "{}:{}",
        Path::new(DOCKET_BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = create_command("bash", directory);
    shell.env("PATH", path).env("DOCKET_TCP", &process.tcp_address).env("no_proxy", "*");
    assert_exit_status(shell.args(["-o", "pipefail", "-ec", &script]).output().unwrap(), 0)
}

fn has_anchor(page: &str, anchor: &str) -> bool {
    let to_slug = |title: &str| {
        let title = title.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        title.replace(
            |character: char| !character.is_alphanumeric() && !"-_".contains(character),
            "",
        )
    };
    page.contains(&format!("<a id=\"{anchor}\">"))
        || page.lines().any(|line| line.starts_with('#') && to_slug(line) == anchor)
}

/// Returns the Markdown files under `directory`, recursively.
fn list_pages(directory: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            pages.extend(list_pages(&path));
        } else if is_page(&path) {
            pages.push(path);
        }
    }
    pages
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// Returns the relative links whose file or anchor is missing. Checks the pages directly in `root`,
/// and those at any depth under `root/docs`.
pub fn find_broken_links(root: &Path) -> Vec<String> {
    let root_paths = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path());
    let root_pages = root_paths.filter(|path| is_page(path));
    let mut broken_links = Vec::new();
    for page in root_pages.chain(list_pages(&root.join("docs"))) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|suffix| suffix.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_valid = fs::read(target).is_ok_and(|bytes| {
                anchor.is_empty() || has_anchor(&String::from_utf8_lossy(&bytes), anchor)
            });
            if !is_valid {
                broken_links.push(format!("{}: {link}", page.display()));
            }
        }
    }
    broken_links
}
