"""rping --memory, on the simulator's modelled GPUs."""

import os

from tools.harness import RPING, SWEEP, Case, main, run, sim, sim_json


class ModelledGpus(Case):
    def test_each_mode_validates_with_either_order(self) -> None:
        for mode in ("", "--rlat", "--bw", "--bw --duplex"):
            for order in ("", "--sim-weak-order"):
                done = sim("--memory=device", "-V", "-S9000", *mode.split(), *order.split())
                self.check(done, 0, "validated", "buffers on device:0")

    def test_each_end_chooses_by_itself(self) -> None:
        result = sim_json("server,memory=device", "client,validate")
        self.assertTrue(result["ok"])
        self.assertEqual(result["server"]["memory"], {"gpu": "device:0", "registration": "copies"})
        self.assertNotIn("memory", result["client"])

    def test_the_data_is_fetched_to_be_checked_and_printed(self) -> None:
        self.check(sim("--memory=device", "-v", "-C2"), 0, "server ping data: rdma-ping-1: BCD")
        for mode, rule in [
            ("", "on server write 2: corrupt"),
            ("--rlat", "on client read 2: corrupt"),
            ("--bw", "on client write 10: corrupt"),
        ]:
            done = sim("--memory=device", "-V", *mode.split(), "--fault", rule)
            self.check(done, 1, "data-mismatch")

    def test_no_single_fault_breaks_it(self) -> None:
        self.check(sim("--memory=device", "--sim-weak-order", SWEEP), 0)

    def test_a_mesh_takes_it(self) -> None:
        hosts = self.write("hosts", "a 10.0.0.1\nb 10.0.0.2\n")
        self.check(sim("--mesh", hosts, "--memory=device", "--bw"), 0, "2 pairs: 2 ok")
        self.check(sim("--mesh", hosts, "--memory=device", "--sim-without=gpu"), 1, "no GPU")

    def test_the_listing_has_them(self) -> None:
        self.check(sim("--list-devices"), 0, "device:0: ", "nearest NIC sim0")

    def test_what_cannot_work_is_refused_with_the_reason(self) -> None:
        for flag, words in [
            ("--wlat", "wlat polls its buffer"),
            ("--fr", "bind windows"),
            ("--mem-mode=mw", "bind windows"),
            ("--mem-mode=dma", "one region"),
            ("--memory=cuda:x", "expected host, cuda"),
            ("--memory=host:0", "expected host, cuda"),
        ]:
            self.check(sim("--memory=device", flag), 2, words)
        self.check(run(RPING, "-s", "--memory=device"), 2, "--backend=sim")
        done = sim("server,memory=device,any_mode", "client,wlat")
        self.check(done, 3, "wlat polls its buffer")

    def test_a_failure_to_set_up_has_status_3(self) -> None:
        self.check(sim("--memory=device", "--sim-without=gpu"), 3, "there is no GPU")
        self.check(sim("--memory=device", "--sim-nic=rxe"), 3, "no dma-buf support")
        done = sim("--sim-limit=bar=1M", "server,memory=device", "client,size=2M")
        self.check(done, 3, "the BAR of device:0 is too small")

    def test_a_driver_that_cannot_be_loaded_has_status_3(self) -> None:
        # This hides a real one too.
        self.write("libcuda.so.1", "not a library")
        environment = {**os.environ, "LD_LIBRARY_PATH": str(self.scratch)}
        done = run(RPING, "--backend=sim", "--memory=cuda", env=environment)
        self.check(done, 3, "there is no CUDA driver")


if __name__ == "__main__":
    main()
