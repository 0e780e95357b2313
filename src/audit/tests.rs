use serde_json::{Value, json};

use super::retention::Cut;
use super::*;

/// Each message is a run, a seq, and fields beyond a reading's.
type Sent = (&'static str, u64, Value);

fn readings(run: &'static str, seqs: impl IntoIterator<Item = u64>) -> Vec<Sent> {
    seqs.into_iter().map(|seq| (run, seq, json!({}))).collect()
}

fn start(run: &'static str, seq: u64, previous: Option<&str>) -> Vec<Sent> {
    let previous = previous.map(|id| json!({ "runId": id, "seq": seq - 1 }));
    vec![(
        run,
        seq,
        json!({ "kind": "event", "event": "start", "detail": { "previous": previous } }),
    )]
}

fn gap(run: &'static str, seq: u64, from: u64, to: u64) -> Vec<Sent> {
    vec![(run, seq, json!({ "kind": "gap", "fromSeq": from, "toSeq": to }))]
}

fn audit(parts: &[Vec<Sent>], claim: Option<Claim>, removed: u64) -> Verdict {
    let cuts = (removed > 0).then_some(Cut { partition: 0, removed, is_empty: false });
    let mut tally = Tally::new(None, Retention { cuts: Vec::from_iter(cuts), old_before_ms: 0 });
    for (index, (run, seq, fields)) in parts.concat().into_iter().enumerate() {
        let mut value = json!({ "gatewayId": "gw", "runId": run, "seq": seq, "kind": "reading" });
        value.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        tally.add(0, Some(index as i64), value.to_string().as_bytes()).unwrap();
    }
    report(&tally, &claim.into_iter().map(|it| ("gw".to_owned(), it)).collect()).gateways.remove(0)
}

fn missing(verdict: &Verdict) -> Vec<(&str, u64, u64)> {
    verdict.missing_ranges.iter().map(|it| (it.run_id.as_str(), it.from_seq, it.to_seq)).collect()
}

fn claim(run: &str, acked_seq: u64, is_fresh: bool) -> Option<Claim> {
    Some(Claim { run_id: Some(run.into()), acked_seq, unsent_gap_from: None, is_fresh })
}

#[test]
fn the_next_start_shows_a_lost_tail_and_a_later_gap_covers_earlier_runs() {
    let runs =
        [start("a", 1, None), readings("a", 2..=5), start("b", 9, Some("a")), gap("b", 10, 6, 7)];
    let verdict = audit(&runs, None, 0);
    assert_eq!((verdict.delivered, verdict.declared_lost), (7, 2));
    assert_eq!(missing(&verdict), [("a", 8, 8)]);
}

#[test]
fn a_run_whose_start_is_lost_is_placed_by_its_seqs() {
    let runs =
        [start("a", 1, None), readings("b", [6, 7]), start("d", 12, Some("c")), gap("d", 13, 2, 9)];
    let verdict = audit(&runs, None, 0);
    assert_eq!((verdict.declared_lost, verdict.seq_repeats), (6, 0));
    assert_eq!(missing(&verdict), [("c", 10, 11)]);
}

#[test]
fn after_a_restore_neither_branch_covers_for_the_other() {
    let first = [start("a", 1, None), readings("a", [2, 3, 4, 5, 7, 8, 9])].concat();
    let restored = [start("b", 4, Some("a")), readings("b", [6, 8]), gap("b", 9, 5, 6)].concat();
    let verdict = audit(&[first, restored], None, 0);
    assert_eq!(missing(&verdict), [("a", 6, 6), ("b", 7, 7)]);
    assert_eq!((verdict.seq_repeats, verdict.two_boxes), (1, None));
}

#[test]
fn runs_of_two_branches_that_take_turns_or_overlap_are_two_boxes() {
    let starts = [start("a", 1, None), start("b", 1, None)].concat();
    assert!(audit(&[starts.clone(), readings("a", [2])], None, 0).two_boxes.is_some());
    let at = |run, seq, ts: i64| vec![(run, seq, json!({ "ingestTs": 1_800_000_000_000 + ts }))];
    let one_box = [
        start("a", 1, None),
        at("a", 2, 0),
        at("a", 3, 9),
        start("b", 4, Some("a")),
        at("b", 5, 5),
    ];
    assert_eq!(audit(&one_box, None, 0).two_boxes, None);
    let two = [one_box[..3].concat(), start("b", 1, None), at("b", 2, 5)];
    assert!(audit(&two, None, 0).two_boxes.is_some());
}

#[test]
fn a_clone_with_an_id_of_its_own_begins_where_it_was_cloned() {
    let previous = json!({ "runId": "a", "seq": 40, "gatewayId": "image" });
    let start = json!({ "kind": "event", "event": "start", "detail": { "previous": previous } });
    assert!(audit(&[vec![("b", 41, start)], readings("b", [42])], None, 0).keeps_the_promise());
}

#[test]
fn the_checkpoint_shows_a_lost_tail_and_only_a_fresh_one_excuses_what_is_in_flight() {
    let run = [start("a", 1, None), readings("a", [2, 3, 6])];
    assert_eq!(missing(&audit(&run, claim("a", 8, false), 0)), [("a", 4, 5), ("a", 7, 8)]);
    assert_eq!(missing(&audit(&run, claim("a", 4, false), 0)), [("a", 4, 5)]);
    let fresh = audit(&run, claim("a", 4, true), 0);
    assert_eq!((missing(&fresh), fresh.pending), (vec![("a", 4, 4)], 1));
}

#[test]
fn retention_excuses_only_what_is_older_than_it_kept_and_no_more_than_it_removed() {
    let run = [readings("b", [50, 51, 53])];
    let verdict = audit(&run, None, 49);
    assert_eq!((verdict.expired, missing(&verdict)), (49, vec![("b", 52, 52)]));
    assert_eq!(audit(&run, None, 40).missing, 10);
}

#[test]
fn a_resend_with_other_bytes_is_a_conflict_and_a_huge_seq_takes_no_memory() {
    let run =
        [start("a", 1, None), readings("a", [2, 2, 1 << 62]), vec![("a", 2, json!({ "ct": 1 }))]];
    let verdict = audit(&run, None, 0);
    assert_eq!((verdict.duplicated, verdict.conflicting, verdict.missing), (2, 1, (1 << 62) - 3));
}

#[test]
fn a_restored_box_with_the_clock_of_its_backup_is_not_a_second_box() {
    let at = |run, seq, minute: i64| {
        vec![(
            run,
            seq,
            json!({ "ingestTs": 1_800_000_000_000 + 60_000 * minute, "clock": "unsynced" }),
        )]
    };
    let restored = [
        start("a", 1, None),
        at("a", 2, 0),
        at("a", 3, 60),
        start("b", 3, Some("a")),
        at("b", 4, 1),
    ];
    assert_eq!(audit(&restored, None, 0).two_boxes, None);
}

/// Partition 1 has lost `removed` messages. Each record is a partition and a seq, was read at the
/// second of its seq, and has no Kafka timestamp. Those before `young_from` are past the retention.
fn audit_beside_a_cut(removed: u64, young_from: i64, seqs: &[(usize, u64)]) -> Verdict {
    const EPOCH: i64 = 1_800_000_000_000;
    let cuts = vec![Cut { partition: 1, removed, is_empty: false }];
    let mut tally = Tally::new(None, Retention { cuts, old_before_ms: EPOCH + 1000 * young_from });
    for (partition, seq) in seqs {
        let ts = EPOCH + 1000 * *seq as i64;
        let value = json!({ "gatewayId": "gw", "runId": "a", "seq": seq, "kind": "reading", "ingestTs": ts });
        tally.add(*partition, None, value.to_string().as_bytes()).unwrap();
    }
    report(&tally, &BTreeMap::new()).gateways.remove(0)
}

#[test]
fn a_young_record_has_not_expired_however_much_others_have_lost() {
    let elsewhere = audit_beside_a_cut(1000, 0, &[(0, 3), (0, 6)]);
    assert_eq!(missing(&elsewhere), [("a", 1, 2), ("a", 4, 5)]);
    let late_visit = audit_beside_a_cut(1000, 0, &[(0, 1), (0, 4), (1, 5)]);
    assert_eq!(missing(&late_visit), [("a", 2, 3)]);
}

#[test]
fn an_old_record_has_expired_unless_an_older_one_is_left_in_each_cut_partition() {
    let ragged = audit_beside_a_cut(1000, 6, &[(0, 2), (0, 4), (0, 7), (0, 9)]);
    assert_eq!((ragged.expired, missing(&ragged)), (4, vec![("a", 8, 8)]));
    let preceded = audit_beside_a_cut(1000, 6, &[(1, 2), (0, 4), (0, 5)]);
    assert_eq!((preceded.expired, missing(&preceded)), (1, vec![("a", 3, 3)]));
}

#[test]
fn a_young_record_has_expired_if_the_count_of_removed_ones_shows_it() {
    let seqs = [(0, 2), (0, 4), (1, 5), (0, 7)];
    let exact = audit_beside_a_cut(2, 0, &seqs);
    assert_eq!((exact.expired, missing(&exact)), (2, vec![("a", 6, 6)]));
    assert_eq!(missing(&audit_beside_a_cut(3, 0, &seqs)), [("a", 3, 3), ("a", 6, 6)]);
}
