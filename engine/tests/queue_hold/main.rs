//! Random interleavings of send, pause, resume, crash, reply and the run's end. No message may be
//! lost, repeated or reordered, and no request may start while its stage is held.

mod rig;

use std::collections::{BTreeMap, VecDeque};

use callboard_engine::command::{Command, Delivery, Envelope, Handling, Verdict};
use callboard_engine::conversation::Entry;
use callboard_engine::ending::Ending;
use callboard_engine::machine::{BodyInput, Input};
use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_engine::question::ASK_USER_QUESTION;
use callboard_engine::{Error, NodeId, NodeStatus};
use fastrand::Rng;
use rig::{CHILD, Disk, Owner, STAGES, Seen};

struct Trial {
    random: Rng,
    disk: Disk,
    owner: Option<Owner>,
    /// The commands that have no verdict yet, and how many of them the owner has read.
    inbox: (VecDeque<Envelope>, usize),
    commands: u128,
    /// Which stages each command held or released, in the order in which they were carried out.
    holds: Vec<(u128, Vec<NodeId>, bool)>,
    /// The texts that senders were told are saved, by stage and way in, in the order of sending.
    accepted: BTreeMap<(NodeId, Way), Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Steer,
    FollowUp,
    Answer,
}

/// The number in a text that was sent.
fn number(text: &str) -> Option<&str> {
    text.find('#').map(|at| &text[at..])
}

fn said(content: &[Part]) -> Option<String> {
    number(&Part::text_of(content)).map(str::to_owned)
}

impl Trial {
    fn post(&mut self, command: impl FnOnce(String) -> Command) {
        self.commands += 1;
        let command = command(format!("#{}", self.commands));
        self.inbox.0.push_back(Envelope {
            id: self.commands,
            command,
            by: String::new(),
            via: String::new(),
        });
    }

    fn step(&mut self) {
        let stage = self.random.choice(STAGES).unwrap();
        let scope = self.random.choice([None, None, Some(stage), Some(stage), Some(CHILD)]).unwrap();
        let (name, scope) = (format!("stage-{stage}"), scope.map(|id| id.to_string()));
        match self.random.u32(..400) {
            0..40 => {
                let delivery =
                    self.random.choice([Delivery::Auto, Delivery::Steer, Delivery::FollowUp]).unwrap();
                let stage = if self.random.u8(..20) == 0 { "stage-*".into() } else { name };
                self.post(|text| Command::Send { stage, text, delivery });
                // Equal messages stay separate.
                if delivery != Delivery::Auto && self.random.u8(..8) == 0 {
                    let twin = self.inbox.0.back().unwrap().command.clone();
                    self.post(|_| twin);
                }
            }
            40..48 => self.post(|_| Command::Pause { stage: scope }),
            48..54 => self.post(|_| Command::Resume { stage: scope, message: None }),
            54..60 => self.post(|text| Command::Resume { stage: scope, message: Some(text) }),
            60..62 => self.post(|_| Command::Quit),
            62 if self.random.u8(..4) == 0 => self.post(|_| Command::Cancel),
            63 if self.random.u8(..4) == 0 => {
                let ending = Ending { resumable: false, ..Ending::failed(Error::msg("the body threw")) };
                if let Some(owner) = &mut self.owner {
                    owner
                        .machine
                        .handle(0, Input::Body(NodeId::ROOT, BodyInput::Finish(Box::new(ending))))
                        .unwrap();
                }
            }
            64..70 => self.lose_owner(),
            70..100 => self.claim(),
            100..180 => self.read_command(),
            180..280 => self.commit(),
            280..340 => self.owner.iter_mut().for_each(Owner::read_report),
            _ => {
                let tools = self.random.choice([
                    &[][..],
                    &[],
                    &["read"],
                    &["read", "read"],
                    &[ASK_USER_QUESTION, "read"],
                ]);
                self.reply(stage, tools.unwrap());
            }
        }
        self.observe();
    }

    fn claim(&mut self) {
        if self.owner.is_none() && self.disk.tree().is_open() {
            self.owner = Some(Owner::claim(&mut self.disk));
        }
    }

    fn commit(&mut self) {
        if self.owner.as_mut().is_some_and(|owner| !owner.commit(&mut self.disk) && !owner.machine.is_owned())
        {
            self.lose_owner();
        }
    }

    fn lose_owner(&mut self) {
        let Some(owner) = self.owner.take() else { return };
        owner.crash(&mut self.disk, self.random.bool());
        let saved = self.disk.tree();
        self.holds.retain(|(command, ..)| saved.verdict(*command).is_some());
        self.inbox.1 = 0;
    }

    fn reply(&mut self, stage: NodeId, tools: &[&str]) {
        let call = |(id, name): (u32, &&str)| ToolCall::new(id.to_string(), *name, "");
        let reply = Reply::new("text").calling((0..).zip(tools).map(call));
        self.owner.iter_mut().for_each(|owner| owner.reply(stage, reply.clone()));
    }

    fn read_command(&mut self) {
        let Some(envelope) = self.inbox.0.get(self.inbox.1).cloned() else { return };
        let verdict = match &mut self.owner {
            Some(owner) if !owner.machine.is_owned() => return,
            Some(owner) => rig::command(&mut owner.machine, envelope.clone()),
            None => self.disk.command(envelope.clone()),
        };
        self.inbox.1 += 1;
        if let Some(receipts) =
            verdict.as_ref().ok().filter(|_| self.holds.iter().all(|(id, ..)| *id != envelope.id))
        {
            let with =
                |handling| {
                    receipts
                        .iter()
                        .filter(|receipt| receipt.handling == handling)
                        .flat_map(|receipt| {
                            if receipt.node == CHILD { STAGES[1..].to_vec() } else { vec![receipt.node] }
                        })
                        .collect()
                };
            self.holds.push(match envelope.command {
                Command::Pause { stage: None } | Command::Quit => (envelope.id, STAGES.into(), true),
                Command::Pause { .. } => (envelope.id, with(Handling::Paused), true),
                _ => (envelope.id, with(Handling::Resumed), false),
            });
        }
        if self.owner.is_none() {
            self.acknowledge(envelope.id, verdict);
        }
    }

    fn acknowledge(&mut self, id: u128, verdict: Verdict) {
        let envelope = self.inbox.0.pop_front().unwrap();
        self.inbox.1 -= 1;
        assert_eq!(envelope.id, id, "verdicts come in order");
        let (text, delivery) = match envelope.command {
            Command::Send { text, delivery, .. } => (text, delivery),
            Command::Resume { message: Some(text), .. } => (text, Delivery::Resume),
            _ => return,
        };
        for receipt in verdict.unwrap_or_default() {
            let way = match receipt.handling {
                Handling::Chat | Handling::Noop(_) => continue,
                Handling::Answered => Way::Answer,
                Handling::Resumed => Way::Steer,
                _ if delivery == Delivery::FollowUp => Way::FollowUp,
                _ => Way::Steer,
            };
            self.accepted.entry((receipt.node, way)).or_default().push(text.clone());
        }
    }

    fn observe(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        owner.act_at_once(&self.disk);
        for seen in std::mem::take(&mut owner.seen) {
            match seen {
                Seen::Acknowledged(id, verdict) => self.acknowledge(id, verdict),
                Seen::Request(stage, messages) => {
                    let hold = self.holds.iter().rev().find(|(_, stages, _)| stages.contains(&stage));
                    assert!(hold.is_none_or(|(.., held)| !held), "{stage} asks the model while it is held");
                    let sent = messages.iter().filter_map(|message| match message {
                        Message::User(content) => said(content),
                        Message::Tool(result) => said(&result.content),
                        Message::Assistant(_) => None,
                    });
                    assert_eq!(
                        sent.collect::<Vec<_>>(),
                        self.delivered(stage),
                        "{stage} sends what is not saved"
                    );
                }
            }
        }
    }

    fn delivered(&self, stage: NodeId) -> Vec<String> {
        let texts = self.disk.conversations[&stage].iter().filter_map(|entry| match entry {
            Entry::User { content, .. } => said(content),
            Entry::ToolResult(result) => said(&result.content),
            _ => None,
        });
        texts.collect()
    }

    /// Releases and answers everything, until the stages have ended and every command has its verdict.
    fn finish(&mut self) {
        for _ in 0..2000 {
            if self.inbox.0.is_empty() {
                let saved = self.disk.tree();
                if STAGES.iter().all(|&stage| saved[stage].is_settled()) {
                    return;
                } else if let Some(stage) = saved.asking().next() {
                    self.post(|text| Command::Send {
                        stage: stage.to_string(),
                        text,
                        delivery: Delivery::Answer,
                    });
                } else if saved.counts.of(NodeStatus::Paused) > 0 {
                    self.post(|_| Command::Resume { stage: None, message: None });
                }
            }
            let steps: [fn(&mut Self); 5] = [
                Self::claim,
                Self::read_command,
                Self::commit,
                |trial| trial.owner.iter_mut().for_each(Owner::read_report),
                |trial| STAGES.into_iter().for_each(|stage| trial.reply(stage, &[])),
            ];
            for step in steps {
                step(self);
                self.observe();
            }
        }
        panic!("the run is stuck");
    }

    /// How many messages were delivered, and how many are listed as undelivered.
    fn check(&self) -> (usize, usize) {
        let (tree, mut totals) = (self.disk.tree(), (0, 0));
        for stage in STAGES {
            let (state, delivered) = (tree[stage].stage.as_ref().unwrap(), self.delivered(stage));
            let unheard = state
                .model_question
                .iter()
                .filter_map(|asked| asked.answer.as_ref()?.decode::<String>().ok());
            let left: Vec<_> = state
                .mailbox
                .messages()
                .iter()
                .filter_map(|message| said(&message.content))
                .chain(unheard)
                .collect();
            assert!(
                tree[stage].status != NodeStatus::Completed || left.is_empty(),
                "{stage} completed without {left:?}"
            );
            let mut accepted_in_all = 0;
            for ((_, way), accepted) in self.accepted.iter().filter(|((node, _), _)| *node == stage) {
                let found: Vec<_> =
                    delivered.iter().chain(&left).filter(|text| accepted.contains(text)).cloned().collect();
                assert_eq!(found, *accepted, "the messages to {stage} as {way:?}");
                accepted_in_all += accepted.len();
            }
            assert_eq!(
                delivered.len() + left.len(),
                accepted_in_all,
                "{stage} has a message that was refused"
            );
            totals = (totals.0 + delivered.len(), totals.1 + left.len());
        }
        totals
    }
}

#[test]
fn no_message_is_lost_repeated_or_reordered_and_nothing_starts_while_held() {
    let (mut delivered, mut undelivered) = (0, 0);
    for seed in 0..200 {
        let outcome = std::panic::catch_unwind(|| {
            let (random, disk, inbox) = (Rng::with_seed(seed), Disk::new(), (VecDeque::new(), 0));
            let mut trial = Trial {
                random,
                disk,
                owner: None,
                inbox,
                commands: 0,
                holds: Vec::new(),
                accepted: BTreeMap::new(),
            };
            (0..300).for_each(|_| trial.step());
            trial.finish();
            trial.check()
        });
        let totals = outcome.unwrap_or_else(|_| panic!("with the seed {seed}"));
        (delivered, undelivered) = (delivered + totals.0, undelivered + totals.1);
    }
    assert!(delivered > 1000 && undelivered > 100, "too little was tried: {delivered} and {undelivered}");
}
