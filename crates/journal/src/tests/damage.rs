use std::os::unix::fs::FileExt;

use super::*;

/// A stopped journal with a backlog, and what it holds.
fn backlog(count: usize, text_bytes: usize) -> (Site, Vec<Record>) {
    let mut site = Site::new();
    site.config.max_size = 64 * MIB;
    let mut run = site.run();
    (0..count / 20).for_each(|_| run.commit(&readings(20, text_bytes), 0));
    run.stop(0);
    let records = site.records();
    (site, records)
}

/// The seqs that were lost. Every other record is unchanged, and the gaps name exactly those.
fn losses(site: &Site, before: &[Record]) -> Vec<u64> {
    let (after, _) = site.run().read(0, before.len() as u64);
    assert!(after.iter().all(|record| *record == before[record.seq as usize - 1]));
    let lost = (1..=before.len() as u64).filter(|seq| after.iter().all(|it| it.seq != *seq));
    let lost: Vec<_> = lost.collect();
    assert_eq!(gaps(&site.records()).into_iter().flatten().collect::<Vec<_>>(), lost);
    lost
}

fn overwrite(site: &Site, name: &str, offset: u64, bytes: &[u8]) {
    files::open_or_create(&site.path(name)).unwrap().write_all_at(bytes, offset).unwrap();
}

#[test]
fn damaged_and_missing_rows_are_declared_and_never_read() {
    let (site, before) = backlog(20, 0);
    site.sql(
        "UPDATE record_1 SET ts = ts + 1 WHERE seq = 2;
         UPDATE record_1 SET body = 'text' WHERE seq = 3;
         DELETE FROM record_1 WHERE seq IN (6, 21);
         UPDATE label SET text = replace(text, 'device-2', 'device-9');",
    );
    assert_eq!(losses(&site, &before), [2, 3, 4, 6, 7, 10, 13, 16, 19, 21]);
}

#[test]
fn any_one_page_costs_only_the_records_in_it() {
    for (count, text_bytes, most_lost) in [(400, 100, 35), (20, 6000, 3)] {
        let (site, before) = backlog(count, text_bytes);
        let whole =
            [files::DATABASE, files::MARK].map(|it| (it, std::fs::read(site.path(it)).unwrap()));
        let mut lost_in_all = 0;
        for page in 0..whole[0].1.len() as u64 / 4096 {
            std::fs::remove_file(site.path(files::WAL)).unwrap();
            whole.iter().for_each(|(name, bytes)| std::fs::write(site.path(name), bytes).unwrap());
            overwrite(&site, files::DATABASE, page * 4096, &[0; 4096]);
            let lost = losses(&site, &before).len();
            assert!(lost <= most_lost, "page {page} cost {lost}");
            lost_in_all += lost;
        }
        assert!(lost_in_all >= before.len());
    }
}

#[test]
fn the_commits_after_a_damaged_frame_of_the_wal_are_salvaged() {
    let mut site = Site::new();
    site.config.max_size = 64 * MIB;
    let mut run = site.run();
    (0..100).for_each(|_| run.commit(&readings(5, 50), 0));
    let before = site.records();
    drop(run);
    overwrite(&site, files::WAL, site.written(files::WAL) / 5, b"?");
    assert_eq!(losses(&site, &before), [0; 0]);
    assert!(site.path(files::DAMAGED).join(files::WAL).exists());
}

#[test]
fn long_records_in_the_wal_outlive_the_header_of_its_first_frame() {
    let mut site = Site::new();
    site.config.max_size = 64 * MIB;
    let mut run = site.run();
    (0..20).for_each(|_| run.commit(&readings(1, 6000), 0));
    let before = site.records();
    drop(run);
    overwrite(&site, files::WAL, 32, &[0; 24]);
    assert_eq!(losses(&site, &before), [0; 0]);
}

#[test]
fn a_kept_gap_that_vanishes_is_declared_again() {
    let site = Site::new();
    let mut run = site.run();
    while run.saved().kept_rows < 2 {
        run.commit(&readings(10, 1000), 0);
    }
    let first_gap = gaps(&site.records()).remove(0);
    site.sql("PRAGMA secure_delete = 1; DELETE FROM record_0 WHERE kind = 2");
    assert!(gaps(&run.read(0, 10).0).is_empty() && run.watch.generation() == 1);
    assert!(gaps(&site.records()).iter().any(|gap| gap.end() == first_gap.end()));
}

#[test]
fn notes_are_salvaged_but_for_one_that_fails_its_crc() {
    let site = Site::new();
    let mut run = site.run();
    let changes = ["a", "b", "c"].map(|key| NoteChange::put("space", key, "1"));
    run.supervisor.commit(Commit { changes: &changes, ..Commit::default() }).unwrap();
    site.sql("UPDATE note SET value = '2' WHERE key = 'b'");
    let notes = Notes::new(run.watch.clone());
    assert!(notes.get("space", "b").is_err());
    run.commit(&[], 0);
    let values = ["a", "b", "c"].map(|key| notes.get("space", key).unwrap());
    assert_eq!(values, [Some("1".into()), None, Some("1".into())]);
}

#[test]
fn a_salvage_that_was_cut_short_is_finished_from_both_files() {
    let (site, before) = backlog(400, 100);
    let (database, folder) = (site.path(files::DATABASE), site.path(files::SALVAGE));
    let (bytes, half) =
        (std::fs::read(&database).unwrap(), files::size(&database) as usize / 8192 * 4096);
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("unfinished.db"), &bytes[..half]).unwrap();
    overwrite(&site, files::DATABASE, 0, &vec![0; half]);
    assert_eq!(losses(&site, &before), [0; 0]);
    assert!(!folder.exists());
}

#[test]
fn no_flipped_bit_in_the_header_but_the_formats_costs_anything() {
    let (site, before) = backlog(20, 100);
    let whole =
        [files::DATABASE, files::MARK].map(|it| (it, std::fs::read(site.path(it)).unwrap()));
    for (offset, bit) in
        (16..100).filter(|it| !(60..64).contains(it)).zip([1, 4].into_iter().cycle())
    {
        std::fs::remove_file(site.path(files::WAL)).unwrap();
        whole.iter().for_each(|(name, bytes)| std::fs::write(site.path(name), bytes).unwrap());
        overwrite(&site, files::DATABASE, offset, &[whole[0].1[offset as usize] ^ bit]);
        assert_eq!(losses(&site, &before), [0; 0], "byte {offset}");
    }
}

#[test]
fn the_labels_outlive_the_start_of_the_file() {
    let (site, before) = backlog(600, 100);
    overwrite(&site, files::DATABASE, 0, &[0; 8 * 4096]);
    assert_eq!(losses(&site, &before), [0; 0]);
}

#[test]
fn a_damaged_seq_in_the_newest_row_invents_no_records() {
    let (site, before) = backlog(20, 0);
    site.sql("PRAGMA secure_delete = 1; UPDATE record_1 SET seq = 9000 WHERE seq = 21");
    assert_eq!(losses(&site, &before), [21]);
}

#[test]
fn a_lost_gap_is_declared_again_but_not_what_was_delivered_after_its_records() {
    let site = Site::new();
    let mut run = site.run();
    while run.saved().dropped_through == 0 {
        run.commit(&readings(10, 1000), 0);
    }
    let (dropped, last) = (run.saved().dropped_through, run.saved().last_seq);
    run.stop(last - 1);
    std::fs::write(site.path(files::DATABASE), "garbage").unwrap();
    site.run();
    assert_eq!(gaps(&site.records()), [1..=dropped, last..=last]);
}
