use super::{Diagram, Edge};

fn draw(names: &[String], links: &[(Vec<usize>, Vec<usize>)]) -> Diagram {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    Diagram::draw(&names, &links.iter().map(|(from, to)| (&from[..], &to[..])).collect::<Vec<_>>())
}

/// Each wave follows the whole of the one before.
fn waves(waves: Vec<Vec<String>>) -> Diagram {
    let (mut links, mut before) = (Vec::new(), 0..0);
    for wave in &waves {
        let places = before.end..before.end + wave.len();
        links.push((before.collect(), places.clone().collect()));
        before = places;
    }
    draw(&waves.concat(), &links)
}

fn numbered(stem: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("{stem}-{number}")).collect()
}

fn named(names: &str) -> Vec<String> {
    names.split(',').map(String::from).collect()
}

fn cards(diagram: &Diagram) -> Vec<(&str, usize, usize)> {
    diagram.cards.iter().map(|card| (&*card.label, card.members.len(), card.row)).collect()
}

#[test]
fn a_small_graph_has_a_card_for_each_node_in_the_order_of_its_calls() {
    let diagram = waves(vec![named("plan"), named("a,b,c"), named("merge")]);
    let places: Vec<_> = diagram.cards.iter().map(|card| (&*card.label, card.row, card.column)).collect();
    assert_eq!(places, [("plan", 0, 1.0), ("a", 1, 0.0), ("b", 1, 1.0), ("c", 1, 2.0), ("merge", 2, 1.0)]);
    assert_eq!(diagram.edges.len(), 6);
    assert_eq!(waves(Vec::new()), Diagram::default());
}

#[test]
fn a_wide_wave_folds_into_one_card_for_each_name() {
    let wave = [numbered("branch", 10_000), named("index"), numbered("check", 50)].concat();
    let diagram = waves(vec![named("plan"), wave, named("merge")]);
    let mut cards = cards(&diagram);
    cards.sort_by_key(|&(label, _, row)| (row, label));
    assert_eq!(
        cards,
        [("plan", 1, 0), ("branch", 10_000, 1), ("check", 50, 1), ("index", 1, 1), ("merge", 1, 2)]
    );
}

#[test]
fn a_group_is_named_by_the_whole_words_that_its_nodes_share() {
    for (names, label) in [
        ("study: a,study: b,study: c,study: d,study: e,study: f,study: g", "study"),
        ("ant,ape,asp,auk,ass,alp,adder", "ant and others"),
        ("1,2,3,4,5,6,7", "1 and others"),
        ("研究 一,研究 二,研究 三,研究 四,研究 五,研究 六,研究 七", "研究"),
    ] {
        assert_eq!(cards(&waves(vec![named(names)])), [(label, 7, 0)]);
    }
}

#[test]
fn a_long_repeat_folds_and_a_short_one_does_not() {
    let chain = |length| {
        let steps = numbered("step", length).into_iter().map(|step| vec![step]);
        waves(steps.chain([named("end")]).collect())
    };
    assert_eq!(chain(12).cards.len(), 13);
    assert_eq!(cards(&chain(2000)), [("step", 2000, 0), ("end", 1, 1)]);
    assert_eq!(chain(2000).edges, [Edge { from: 0, to: 1 }]);
}

#[test]
fn any_graph_shows_each_node_once_with_no_overlap_and_always_in_the_same_way() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..60);
        let names: Vec<_> = (0..count).map(|node| format!("{}-{node}", random.char('a'..='h'))).collect();
        let mut parents =
            |node: usize| (node.saturating_sub(12)..node).filter(|_| random.u8(..8) == 0).collect();
        let links: Vec<_> = (0..count).map(|node| (parents(node), vec![node])).collect();
        let diagram = draw(&names, &links);
        let mut shown: Vec<_> = diagram.cards.iter().flat_map(|card| card.members.clone()).collect();
        shown.sort_unstable();
        assert_eq!(shown, (0..count).collect::<Vec<_>>(), "seed {seed}");
        for pair in diagram.cards.windows(2) {
            assert!(pair[0].row < pair[1].row || pair[0].column + 1.0 <= pair[1].column, "seed {seed}");
        }
        assert_eq!(diagram, draw(&names, &links), "seed {seed}");
    }
}
