//! Any order of posts, finishes and timeouts.

use std::time::Duration;

use proptest::prelude::*;

use super::Ledger;
use crate::{Error, ErrorKind};

fn stalled() -> Error {
    Error::new(ErrorKind::Timeout, "stalled")
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Post,
    Take,
    Finish { well: bool },
    Expire,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let finish = any::<bool>().prop_map(|well| Step::Finish { well });
    prop::collection::vec(
        prop_oneof![6 => Just(Step::Post), 6 => Just(Step::Take), 6 => finish, 1 => Just(Step::Expire)],
        0..60,
    )
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn signals_rise_over_a_settled_prefix_and_verdicts_stand(steps in steps()) {
        let ledger = Ledger::new(4);
        let (mut signals, mut running, mut good) = (vec![0], None, Vec::new());
        let mut verdicts: Vec<Option<bool>> = Vec::new();
        for step in steps {
            let signalled = *signals.last().unwrap();
            let signal = |value| signals.push(value);
            match step {
                Step::Post => {
                    ledger.post(Some(()), signal);
                    verdicts.push(None);
                }
                Step::Take if running.is_none() && !ledger.is_quiet() => running = ledger.take(),
                Step::Take => {}
                Step::Finish { well } => {
                    if let Some((value, job)) = running.take() {
                        ledger.finish(value, job, if well { Ok(()) } else { Err(stalled()) }, signal);
                        good.extend((well && value > signalled).then_some(value));
                    }
                }
                Step::Expire => ledger.expire(signalled + 1, stalled(), signal),
            }
            prop_assert!(signals.is_sorted_by(|earlier, later| earlier < later), "{signals:?}");
            for (value, known) in (1..).zip(&mut verdicts) {
                let verdict = ledger.verdict(value, Duration::ZERO).map(|verdict| verdict.is_ok());
                prop_assert_eq!(verdict.is_some(), value <= *signals.last().unwrap());
                prop_assert_eq!(verdict == Some(true), good.contains(&value));
                prop_assert!(known.is_none() || *known == verdict);
                *known = verdict;
            }
        }
    }
}
