//! The page in Chromium. `CHROMIUM` names the program, if that is not `chromium`.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::geteuid;
use serde_json::{Value, json};

use super::Case;
use crate::support::files::{Scratch, testdata};
use crate::support::run::Run;
use crate::support::writer::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>\u{202e}";
const WIDTHS: [u32; 2] = [1280, 360];

/// Measures each frame, and leaves the results as the document's text.
const MEASURE: &str = r#"<script>onload = () => {
    const results = [...document.querySelectorAll("iframe")].map(frame => {
        const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
        const percent = (length, bar) => Math.round(100 * length / bar.width);
        const stretch = mark => {
            const [own, bar] = [mark, mark.parentNode].map(it => it.getBoundingClientRect());
            return [percent(own.left - bar.left, bar), percent(own.right - bar.left, bar)];
        };
        return {
            headline: page.querySelector("h1").innerText,
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            height: page.body.scrollHeight,
            active: all("script, img, iframe, link, object, [src], [onerror]").length,
            dead_links: all("a").filter(it => !page.getElementById(it.hash.slice(1))).length,
            bars: all(".offsets").length,
            first_loss: all(".offsets .lost").slice(0, 1).flatMap(stretch),
            has_markup_as_text: page.body.innerText.includes("<img src=x onerror=alert(1)>"),
            has_reordering: page.body.textContent.includes("\u202e"),
        };
    });
    document.body.textContent = "RESULTS" + JSON.stringify(results) + "RESULTS";
}</script>"#;

fn chromium(profile: &Path) -> Run {
    let program = std::env::var_os("CHROMIUM").unwrap_or("chromium".into());
    Run::of(Command::new(program))
        .words("--headless --disable-gpu --disable-quic --no-first-run --disable-sync")
        .words("--disable-background-networking --disable-component-update")
        // Chromium does not start as root with its sandbox.
        .args(geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.display()))
}

/// A broker with `count` partitions, each of which has lost offsets 20 to 29 of 50.
fn damaged_partitions(count: i32, topic: &str) -> Scratch {
    let keyed = Message::at(49).key(MARKUP);
    let log = |partition| {
        let log = Log::new(topic, partition).filled(1, 4, 10);
        log.with(Batch::of(40..49))
            .with(Batch::new([keyed.clone()]))
    };
    let (dir, logs) = (Scratch::empty(), Vec::from_iter((0..count).map(log)));
    for written in write_log_dir(&dir, &Vec::from_iter(&logs)) {
        written.batch_at(20).corrupt();
    }
    dir
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_wide_and_narrow_and_prints() {
    let hostile = damaged_partitions(1, &"long".repeat(60));
    fs::create_dir(hostile.join(MARKUP.replace('/', ""))).unwrap();
    let cases = [
        Case::of(&[&testdata("broker")], "--term nobody", 0),
        Case::of(&[&hostile], "--show-keys --term <script>", 1),
        Case::of(&[&damaged_partitions(1000, "orders")], "", 1),
    ];
    let frames = cases.iter().flat_map(|case| {
        let page = case.page_path().display().to_string();
        WIDTHS.map(|width| format!("<iframe src='{page}' width={width}></iframe>"))
    });
    let scratch = Scratch::empty();
    let (harness, profile) = (scratch.join("frames.html"), scratch.beside("profile"));
    fs::write(
        &harness,
        format!("<body>{}{MEASURE}", String::from_iter(frames)),
    )
    .unwrap();
    let browser = chromium(&profile).words("--allow-file-access-from-files --dump-dom");
    let output = browser.arg(&harness).exits(0);
    let results = output.text().split("RESULTS").nth(1).unwrap();
    let results: Vec<Value> = serde_json::from_str(results).unwrap();

    let expected = [
        ("No damage was found", 0, json!([]), false),
        ("Records are lost", 1, json!([40, 60]), true),
        ("Records are lost", 1000, json!([40, 60]), false),
    ];
    assert_eq!(results.len(), expected.len() * WIDTHS.len());
    for (views, (headline, bars, first_loss, has_markup)) in
        results.chunks(WIDTHS.len()).zip(expected)
    {
        for view in views {
            let height = view["height"].as_u64().unwrap();
            assert!((1000..20_000).contains(&height), "{view}");
            let expected = json!({
                "headline": headline, "overflow": 0, "height": height, "active": 0, "dead_links": 0, "bars": bars,
                "first_loss": first_loss, "has_markup_as_text": has_markup, "has_reordering": false,
            });
            assert_eq!(*view, expected);
        }
    }

    let pdf = scratch.join("report.pdf");
    let browser = chromium(&profile).arg(format!("--print-to-pdf={}", pdf.display()));
    browser.arg(cases[2].page_path()).exits(0);
    let pages = memchr::memmem::find_iter(&fs::read(pdf).unwrap(), b"/Type /Page\n").count();
    assert!((2..20).contains(&pages), "{pages} pages");
}
