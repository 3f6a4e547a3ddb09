"""The page of system calls says what the table does."""

from deterministic.system_calls import PAGE, page, rows
from tools.harness import Case, main


class Table(Case):
    def test_the_page_is_current(self) -> None:
        self.assertEqual(PAGE.read_text(), page(), "run python3 -m deterministic.system_calls")

    def test_just_the_calls_that_differ_from_linux_have_a_note(self) -> None:
        self.assertGreater(len(rows()), 300)
        for row in rows():
            differs = row.support in ("kPartial", "kRefused", "kEscape")
            self.assertEqual(row.note != "", differs, row.name)


if __name__ == "__main__":
    main()
