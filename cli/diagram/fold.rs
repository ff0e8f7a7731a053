//! Putting nodes in rows, and making one card of many that are alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Card, Link};

/// A row with more nodes than this is folded.
const WIDEST: usize = 6;
/// More consecutive rows than this, all with the same names, become one.
const LONGEST: usize = 12;
/// The fewest nodes that make a group of their own.
const SMALLEST_GROUP: usize = 3;

pub(super) fn cards(names: &[&str], links: &[Link<'_>]) -> Vec<Card> {
    let layers = layers(names.len(), links);
    let stems = |layer: &[usize]| layer.iter().map(|&node| stem(names[node])).collect::<BTreeSet<_>>();
    let are_alike = |a: &Vec<usize>, b: &Vec<usize>| {
        let (a, b) = (stems(a), stems(b));
        a.is_subset(&b) || b.is_subset(&a) || a.len().min(b.len()) > WIDEST
    };
    let rows = layers
        .chunk_by(are_alike)
        .flat_map(|stretch| if stretch.len() > LONGEST { vec![stretch.concat()] } else { stretch.to_vec() });
    let card = |row, members: Vec<usize>| Card { label: label(names, &members), members, row, column: 0.0 };
    rows.enumerate()
        .flat_map(|(row, nodes)| groups(names, nodes).into_iter().map(move |members| card(row, members)))
        .collect()
}

/// The nodes by the length of the longest path to them.
fn layers(nodes: usize, links: &[Link<'_>]) -> Vec<Vec<usize>> {
    let (mut leads_to, mut is_first) = (vec![Vec::new(); nodes], vec![true; nodes]);
    for (link, (parents, children)) in links.iter().enumerate() {
        parents.iter().for_each(|&parent| leads_to[parent].push(link));
        children.iter().for_each(|&child| is_first[child] = parents.is_empty());
    }
    let mut unplaced: Vec<_> = links.iter().map(|(parents, _)| parents.len()).collect();
    let (mut layers, mut layer) = (Vec::new(), (0..nodes).filter(|&node| is_first[node]).collect::<Vec<_>>());
    while !layer.is_empty() {
        let mut next = Vec::new();
        for &link in layer.iter().flat_map(|&node| &leads_to[node]) {
            unplaced[link] -= 1;
            if unplaced[link] == 0 {
                next.extend(links[link].1);
            }
        }
        layers.push(std::mem::replace(&mut layer, next));
    }
    layers
}

/// A row's nodes as at most [`WIDEST`] cards.
fn groups(names: &[&str], mut nodes: Vec<usize>) -> Vec<Vec<usize>> {
    nodes.sort_unstable();
    let alone = |nodes: Vec<usize>| nodes.into_iter().map(|node| vec![node]);
    if nodes.len() <= WIDEST {
        return alone(nodes).collect();
    }
    let mut by_stem = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|&node| by_stem.entry(stem(names[node])).or_default().push(node));
    let mut groups: Vec<_> = by_stem.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    // Show large groups separately only if they are few. Picking some out of many would be arbitrary.
    let large = groups.iter().take_while(|group| group.len() >= SMALLEST_GROUP).count();
    let mut rest = groups.split_off(if large < WIDEST { large } else { 0 }).concat();
    rest.sort_unstable();
    if groups.len() + rest.len() <= WIDEST {
        groups.extend(alone(rest));
    } else {
        groups.push(rest);
    }
    groups.sort_by_key(|group| group[0]);
    groups
}

/// What `branch-01-acme` and `branch-02-globex` have in common.
fn stem(name: &str) -> &str {
    trim_separators(name.split(|c: char| c.is_ascii_digit()).next().unwrap_or(name))
}

fn trim_separators(text: &str) -> &str {
    text.trim_end_matches(|c: char| !c.is_alphanumeric())
}

/// The name that all have, or else the whole words that all begin with.
fn label(names: &[&str], members: &[usize]) -> String {
    let (first, all) = (names[members[0]], || members.iter().map(|&member| names[member]));
    if all().all(|name| name == first) {
        return first.to_owned();
    }
    let mut shared = stem(first);
    for name in all() {
        while name.strip_prefix(shared).is_none_or(|rest| rest.starts_with(char::is_alphabetic)) {
            let shorter = trim_separators(shared.trim_end_matches(char::is_alphanumeric));
            if shorter.is_empty() {
                return format!("{first} and others");
            }
            shared = shorter;
        }
    }
    if shared.is_empty() { format!("{first} and others") } else { shared.to_owned() }
}
