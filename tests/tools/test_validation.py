"""A run says "validated" only if it has checked all of its data."""

from tools.harness import Case, main, sim


class Bandwidth(Case):
    def test_any_one_corrupt_write_is_found_and_named(self) -> None:
        for flags in ("-S64", "-S100k", "-S600k", "--txdepth=1", "--memory=device"):
            for number in (1, 33, 69, 70):
                with self.subTest(flags=flags, number=number):
                    fault = f"--fault=on client write {number}: corrupt"
                    done = sim("--bw", "-V", "-C70", flags, fault)
                    self.check(done, 1, "data-mismatch", f"round {number - 1} differs")
                    self.assertNotIn("validated", done.stdout)

    def test_a_short_write_is_not_hidden_by_an_earlier_one_in_its_slot(self) -> None:
        done = sim("--bw", "-V", "-C200", "--fault=on client write 150: resize 10")
        self.check(done, 1, "round 149 differs", "never written")

    def test_duplex_checks_both_directions(self) -> None:
        for host in ("client", "server"):
            done = sim("--bw", "--duplex", "-V", "-C200", f"--fault=on {host} write 90: corrupt")
            self.check(done, 1, "round 89 differs")

    def test_a_mismatch_ends_a_long_run_early(self) -> None:
        done = sim("--bw", "-V", "--duration=1h", "--fault=on client write 5: corrupt")
        self.check(done, 1, "round 4 differs")

    def test_a_server_may_be_the_only_one_to_ask(self) -> None:
        ends = ("server,bw,validate", "client,bw,count=100")
        self.check(sim(*ends, "--fault=on client write 5: corrupt"), 1, "round 4 differs")

    def test_a_clean_run_is_validated(self) -> None:
        for flags in (
            "-S1",
            "--txdepth=1",
            "--txdepth=1000",
            "--mem-mode=dma",
            "--mem-mode=reg",
            "--mem-mode=mw",
            "--sim-weak-order --memory=device",
            "--sim-weak-order -S9000",
            "--sim-nic=iwarp",
            "--sim-without=inline",
        ):
            for mode in ("--bw", "--bw --duplex"):
                with self.subTest(flags=flags, mode=mode):
                    done = sim("-V", "-C300", *mode.split(), *flags.split())
                    self.check(done, 0, "300 rounds", "validated")
                    self.assertEqual(done.stderr, "")

    def test_checking_keeps_the_link_full(self) -> None:
        self.check(sim("--bw", "-V", "-S64k", "-C200", "--min-bandwidth=90Gb/s"), 0)


class OtherModes(Case):
    def test_each_round_is_checked(self) -> None:
        for mode, event in [
            ("--wlat", "client write"),
            ("--wlat", "server write"),
            ("--rlat", "client read"),
        ]:
            done = sim(mode, "-V", "-C100", "-S1000", f"--fault=on {event} 70: corrupt")
            self.check(done, 1, "round 69 differs")

    def test_a_mode_that_moves_no_data_validates_none(self) -> None:
        done = sim("--fr", "-V")
        self.check(done, 0)
        self.assertNotIn("validated", done.stdout)


if __name__ == "__main__":
    main()
