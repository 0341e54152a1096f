//! Chart.yaml, `.helmignore`, archives and limits.

use helmchart::{Chart, limits};
use xtask::tools::Helm;

use crate::support::{Fixture, archive, assert_mentions, described, output_of, packaged};

const LIST_FILES: &str = "files: '{{ range $name, $_ := .Files }}{{ $name }} {{ end }}'";

#[test]
fn chart_yaml() {
    let fixture = Fixture::new(&[("templates/a.yaml", "chart: {{ toJson .Chart }}")]);
    for accepted in [
        "\u{FEFF}apiVersion: v2\r\nname: app\r\nversion: 1.0.0\r\n",
        "{\"Name\": \"app\", \"VERSION\": 2, \"appVersion\": 1234567.5}",
        "name: app\nversion: 1.0.0-rc.1+build\ndependencies: []\n---\nname: ignored",
    ] {
        fixture.write("Chart.yaml", accepted);
        fixture.assert_renders(&[]);
    }
    for (refused, expected) in [
        ("", "Chart.yaml: name is missing"),
        ("name: ../app\nversion: 1.0.0", "is a path"),
        ("name: app\nversion: latest", "version: \"latest\" is not a semantic version"),
        ("name: app\nversion: 1.0.0\ntype: library", "library chart"),
        ("name: app\nversion: 1.0.0\nkeywords: one", "keywords must be a list, not a string"),
        ("name: app\nversion: 1.0.0\nmaintainers: [null]", "maintainers[0] is empty"),
        ("name: app\nversion: 1.0.0\ndependencies: [{name: a}, {name: a}]", "two dependencies"),
        ("name: app\n version: 1.0.0", "Chart.yaml: line 2"),
    ] {
        fixture.write("Chart.yaml", refused);
        fixture.assert_refused(&[]);
        assert_mentions(&fixture.error(&[]), &[expected]);
    }
    fixture.write("Chart.yaml", "apiVersion: v9\nname: app\nversion: 1.0.0");
    assert_eq!(fixture.assert_agrees(&[]), [true, false]);
}

#[test]
fn helmignore() {
    let fixture = Fixture::new(&[("templates/a.yaml", LIST_FILES)]);
    for name in ["a.txt", "b.md", "docs/a.txt", "docs/deep/b.md", "other/docs", "other/a.txt", ".git/HEAD"] {
        fixture.write(name, "");
    }
    std::os::unix::fs::symlink(fixture.path().join("docs"), fixture.path().join("linked")).unwrap();
    for rules in ["# none", "*.txt\r\n .git/ \r\n", "docs/", "/a.txt\ndocs/*.txt", "[^a].m?\n\\a.txt", "!*[a-z]"] {
        fixture.write(".helmignore", rules);
        fixture.assert_renders(&[]);
    }
    for rules in ["docs/**", "[a-", "!*.txt"] {
        fixture.write(".helmignore", rules);
        fixture.assert_refused(&[]);
    }
}

#[test]
fn an_archive_that_helm_packed() {
    let long_name = format!("{}/file.txt", "folder-".repeat(30));
    let fixture = Fixture::new(&[("templates/a.yaml", LIST_FILES), (&long_name, "")]);
    fixture.chart("", "app", "appVersion: '7'");
    output_of(fixture.helm(Helm::V4).args(["package", "app"])).unwrap();
    let chart = Chart::load(&fixture.home().join("app-1.0.0.tgz")).unwrap();
    assert_eq!((chart.name(), chart.version(), chart.app_version()), ("app", "1.0.0", Some("7")));

    std::fs::remove_dir_all(fixture.path()).unwrap();
    std::fs::rename(fixture.home().join("app-1.0.0.tgz"), fixture.path()).unwrap();
    fixture.assert_renders(&[]);
}

fn load_error(content: &[u8]) -> String {
    described(&Chart::load(Fixture::new(&[]).write("../chart.tgz", content).as_ref()).unwrap_err())
}

#[test]
fn an_archives_paths_stay_inside_it() {
    for name in ["web/../../outside", "web//etc/passwd", "web\\..\\outside", "web/c:/outside", "Chart.yaml"] {
        assert_mentions(&load_error(&archive(&[(name, b"")])), &["outside the chart's folder"]);
    }
}

#[test]
fn damaged_archives() {
    let whole = packaged("1.0.0");
    assert_mentions(&load_error(&whole[..whole.len() / 2]), &["damaged"]);
    let mut altered = whole.clone();
    altered[whole.len() - 6] ^= 1;
    assert_mentions(&load_error(&altered), &["checksum"]);
    assert_mentions(&load_error(b"<html>"), &["chart.tgz: it is not a gzip archive"]);
    assert_mentions(&load_error(&archive(&[])), &["there is no Chart.yaml"]);
}

#[test]
fn limits_hold() {
    let largest = vec![0; limits::CHART_FILE_BYTES as usize];
    let too_large = [largest.as_slice(), b"0"].concat();
    assert_mentions(&load_error(&archive(&[("web/big", &too_large)])), &["big: it is larger than the limit of 5 MiB"]);

    // Each inner archive is within the limit, but not all of them together.
    let description = b"name: web\nversion: 1.0.0".as_slice();
    let inner = archive(&[vec![("web/Chart.yaml", description)], vec![("web/big", largest.as_slice()); 11]].concat());
    let outer = archive(&[("web/Chart.yaml", description), ("web/charts/a.tgz", &inner), ("web/charts/b.tgz", &inner)]);
    assert_mentions(&load_error(&outer), &["charts/b.tgz", "limit of 100 MiB"]);

    let nested = (0..=limits::CHART_DEPTH).fold(packaged("1.0.0"), |inner, _| {
        archive(&[("web/Chart.yaml", description), ("web/charts/web.tgz", &inner)])
    });
    assert_mentions(&load_error(&nested), &["nested more than 64 deep"]);
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let fixture = Fixture::new(&[]);
    let aliases: Vec<_> = (0..10).map(|index| format!("{{name: app, version: 1.x, alias: a{index}}}")).collect();
    for depth in 0..9 {
        fixture.chart(&"charts/app/".repeat(depth), "app", &format!("dependencies: [{}]", aliases.join(",")));
    }
    assert_mentions(&fixture.error(&[]), &["limit of 2000 subcharts"]);
}

#[test]
fn many_small_expansions_add_up() {
    let document = format!("---\ntext: &text {}\ncopies: [{}]\n", "x".repeat(1 << 16), "*text,".repeat(90));
    let fixture = Fixture::new(&[("values.yaml", &document.repeat(60))]);
    assert_mentions(&fixture.error(&[]), &["app/values.yaml: it expands to more than the limit"]);

    let aliases: Vec<_> = (0..60).map(|index| format!("{{name: db, version: 1.x, alias: a{index}}}")).collect();
    fixture.dumping_chart("", "app", &format!("dependencies: [{}]", aliases.join(",")), "");
    fixture.dumping_chart("charts/db/", "db", "", &document);
    assert_mentions(&fixture.error(&[]), &["app: it expands to more than the limit"]);
}

#[test]
fn crds_are_read_however_they_were_saved() {
    let (fixture, text) = (Fixture::new(&[]), "kind: é\r\n");
    let marked = format!("\u{FEFF}{text}");
    fixture.write("crds/a.yaml", &marked);
    fixture.write("crds/b.yaml", Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)));
    fixture.write("crds/c.yaml", b"kind: \xe9\r\n");
    let crds = fixture.render(helmchart::Dialect::Helm4, &[]).unwrap().crds;
    assert_eq!(Vec::from_iter(crds.iter().map(|file| &file.text)), [text, text, "kind: \u{FFFD}\r\n"]);
}
