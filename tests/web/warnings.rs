//! Warnings on a result.

use super::Ui;
use super::browser::Browser;
use crate::batches::warnings::{CODE, run_batch, world};

#[test]
fn a_person_goes_from_a_batch_to_the_stage_that_has_a_warning() {
    let world = world();
    run_batch(&world);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&ui.url);
    page.see(".run-row .tag", "2 with warnings");
    page.click("a.run-row");
    page.see(".figures", "With warnings");
    page.click(".chips >> text=With warnings");
    page.lose("a.run-row:has-text('Row 2')");
    page.see("a.run-row", "NO_SOURCE");
    page.click(&format!("a.run-row:has-text('{CODE}')"));
    page.see(".warnings summary", "check the result");
    page.click(".card:has-text('Warning')");
    page.see(".panel h2", "draft");
    page.see(".panel .notice[data-tone=warning]", CODE);
}
