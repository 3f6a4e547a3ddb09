"""What an operator needs beside the ping: counters, one server for every mode, and many targets."""

import json

from tools.harness import Case, main, sim, sim_json

LOSS = "--fault=on client packet 1: drop"


class Counters(Case):
    def test_only_those_that_moved_are_shown_as_the_whole_ports(self) -> None:
        self.assertNotIn("counters", sim().stdout)
        self.check(sim(LOSS), 0, "for the whole port", "(retransmissions)")
        moved = [port["counters"] for port in sim_json(LOSS)["port_counters"]]
        self.assertIn(1, [value for counters in moved for value in counters.values()])

    def test_max_retransmits_fails_on_them(self) -> None:
        self.check(sim("--max-retransmits=0"), 0)
        self.check(sim("--max-retransmits=0", LOSS), 1, "above --max-retransmits 0")
        self.check(sim("--max-retransmits=9", LOSS), 0)


class Modes(Case):
    def test_one_server_takes_every_mode(self) -> None:
        clients = [f"client,count=3,validate,{mode}" for mode in ("", "rlat", "wlat", "bw")]
        report = sim_json("server,persistent,any_mode", *clients)
        served = [each for each in report["connections"] if each["role"] == "server"]
        self.assertEqual([each["outcome"] for each in served], ["ok"] * 4)
        self.assertFalse(sim_json("server,persistent", *clients)["ok"])

    def test_sizes_work_with_the_test_modes(self) -> None:
        for mode in ("--rlat", "--wlat", "--bw"):
            rows = sim_json(mode, "--sizes=64,4k,64k", "-C20")["sizes"]
            self.assertEqual([(row["size"], row["pings"]) for row in rows][-1], (65536, 20))
            self.assertLess(rows[0]["gbps"], rows[2]["gbps"])
        fault = "--fault=on client packet 1..: drop-over 1100"
        report = sim_json("--bw", "--sizes=64,4k", "-C2", fault)
        self.assertEqual(report["smallest_failing_size"], 1041)


class ManyTargets(Case):
    def test_each_connection_has_a_number_and_names_its_target(self) -> None:
        clients = [f"client,addr=192.0.2.1,port={8000 + i},count=1" for i in range(300)]
        done = sim("--json", "server,port=8000", *clients)
        ends = [each for each in json.loads(done.stdout)["connections"] if each["role"] == "client"]
        ends.sort(key=lambda each: int(each["number"]))
        self.assertEqual([each["number"] for each in ends], list(range(1, 301)))
        self.assertEqual((ends[0]["outcome"], ends[299]["outcome"]), ("ok", "rejected"))
        self.assertEqual(ends[299]["target"], "192.0.2.1:8299")


if __name__ == "__main__":
    main()
