//! The page size and the reserved bytes of a file whose header is lost.

use sqlite_rescue_testkit::{Files, Settings, Truth};

use crate::redundancy::salvage;

#[test]
fn reserved_bytes_and_a_lost_header_do_not_hide_the_page_size_of_a_file_of_blobs() {
    for rows in (240..272).step_by(4) {
        let truth = Truth::from_sql(
            Settings { reserved: 16, ..Settings::with_page_size(2048) },
            &format!(
                "CREATE TABLE t(id INTEGER PRIMARY KEY, data BLOB);
                 WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
                 INSERT INTO t SELECT i + 200, CAST(printf('%.*c', iif(i % 9, 30060, 1900), 'x') AS BLOB) FROM n"
            ),
        );
        let mut image = truth.image.clone();
        image[..100].fill(0);
        let (report, _) = salvage(&Files::single(&image), |_, _| {});
        assert!(report.complete, "{rows} rows: {:?}", report.assessment.findings.first());
    }
}
