"""What a simulated host looks like through libc and netlink."""

import json
import re
from pathlib import Path
from typing import Any

from preload.test_processes import SAMPLES, sample
from preload.test_runner import RUNNER
from tools.harness import BIN, RPING, Case, Done, Word, main, run

LIBRARY = BIN / "../lib/simverbs/libsimverbs_preload.so"


def on_host1(*words: Word, flags: tuple[str, ...] = ()) -> Done:
    return run("env", "SIMVERBS_HOST=host1", RUNNER, *flags, "--", *words)


def exports(library: str | Path) -> set[str]:
    lines = run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()
    return {line.split()[2].split("@")[0] for line in lines if "GLIBC_PRIVATE" not in line}


def stem(name: str) -> str:
    """What is left without the marks of hardened, large-file, reentrant and relative variants."""
    name = re.sub(r"^(_IO_|_+)", "", name).lower()
    name = re.sub(r"(_chk|_2|_r|_time64)$", "", name).removesuffix("64")
    name = re.sub(r"^([fl]?)xstat", r"\1stat", name)
    return name if name.endswith("stat") else name.removesuffix("at")


class Wrappers(Case):
    def test_every_variant_of_a_wrapped_function_is_wrapped(self) -> None:
        libc = re.findall(r"=> (\S*/libc\.so\S*)", run("ldd", LIBRARY).stdout)[0]
        theirs = exports(libc)
        wrapped = exports(LIBRARY) & theirs
        self.assertLessEqual({"open", "glob", "recvfrom", "gethostname"}, wrapped)
        stems = set(map(stem, wrapped))
        missed = {name for name in theirs - wrapped if stem(name) in stems}
        self.assertEqual(missed, set())

    def test_a_hardened_build_sees_what_a_plain_one_does(self) -> None:
        self.assertIn("__recvfrom_chk", run("nm", "-D", BIN / "hardened").stdout)
        for program in ("unhardened", "hardened"):
            self.assertEqual(
                on_host1(BIN / program).stdout.splitlines(),
                [
                    *("gethostname host1", "uname host1", "gethostbyname_r 192.0.2.1"),
                    *("if_nameindex lo", "if_nameindex simnet1"),
                    *("glob /sys/class/infiniband/sim1", "readlink 5100:02:00.0"),
                    *("SO_BINDTODEVICE simnet1", "recvfrom 192.0.2.2", "recvmmsg 192.0.2.2"),
                ],
            )

    def test_descriptors_and_the_loaders_lock_are_the_programs(self) -> None:
        for name in [
            "LoadAPluginWhileAnotherThreadStarts",
            "PutAFileOverTheCmChannelInAChild",
            "PutASocketOverEveryOtherDescriptor",
        ]:
            with self.subTest(name):
                self.check(sample(name, "--timeout=60s"), 0, "[  PASSED  ] 1 test")

    def test_with_no_runner_a_device_is_there_after_an_exec(self) -> None:
        done = run(
            "env", f"LD_PRELOAD={LIBRARY}", SAMPLES, "--gtest_filter=*.OpenADeviceAndRunAgain"
        )
        self.check(done, 0, "opened after exec")


class Netlink(Case):
    def ask(self, command: str, *flags: str) -> Any:
        tool, *words = command.split()
        done = on_host1(
            "sh", "-c", f'PATH=$PATH:/usr/sbin {tool} -j "$@"', "-", *words, flags=flags
        )
        self.check(done, 0)
        return json.loads(done.stdout)

    def test_ip_shows_the_host(self) -> None:
        links = {link["ifname"]: link for link in self.ask("ip address")}
        self.assertEqual(list(links), ["lo", "simnet1"])
        addresses = [each["local"] for each in links["simnet1"]["addr_info"]]
        self.assertEqual(addresses, ["192.0.2.2", "2001:db8::2"])
        for peer, own in [("192.0.2.1", "192.0.2.2"), ("2001:db8::1", "2001:db8::2")]:
            route = self.ask(f"ip route get {peer}")[0]
            self.assertEqual((route["dev"], route["prefsrc"]), ("simnet1", own))
        self.assertIn("192.0.2.0/24", [route["dst"] for route in self.ask("ip route")])
        self.assertEqual(self.ask("ip -4 neighbour")[0]["lladdr"], "02:00:00:00:00:01")

    def test_rdma_shows_the_device_and_nothing_can_be_changed(self) -> None:
        (link,) = self.ask("rdma link")
        self.assertEqual(
            (link["ifname"], link["state"], link["netdev"]), ("sim1", "ACTIVE", "simnet1")
        )
        done = on_host1("sh", "-c", "PATH=$PATH:/usr/sbin ip link set simnet1 down")
        self.check(done, 2, "not permitted")

    def test_every_host_can_have_the_same_names(self) -> None:
        (link,) = self.ask("rdma link", "--device-name=mlx5_0")
        self.assertEqual((link["ifname"], link["netdev"]), ("mlx5_0", "simnet0"))
        server = f"--server={RPING} -s --device mlx5_0"
        client = [RPING, "-c", "-a", "host0", "-C1", "--device", "mlx5_0"]
        self.check(run(RUNNER, "--device-name=mlx5_0", server, "--", *client), 0)
        self.check(run(RUNNER, "--device-name=../x", "true"), 2, "such as mlx5_0")

    def test_the_ipoib_port_space_needs_infiniband(self) -> None:
        self.check(sample("BindInTheIpoibPortSpace", "--link=ib"), 0, "bound")
        self.check(sample("BindInTheIpoibPortSpace"), 0, "ENODEV")

    def test_an_infiniband_host_is_told_that_it_needs_ipoib(self) -> None:
        hosts = self.write("hosts", "a 198.51.100.1\nb 198.51.100.2\n")
        self.check(on_host1(RPING, "--mesh", hosts, flags=("--link=ib",)), 2, "IPoIB address")
        self.assertNotIn("IPoIB", on_host1(RPING, "--mesh", hosts).stderr)

    def test_an_iwarp_device_is_listed_with_its_addresses(self) -> None:
        done = on_host1(RPING, "--list-devices", flags=("--nic=iwarp",))
        self.check(done, 0, "interface simnet1: 192.0.2.2, 2001:db8::2")


if __name__ == "__main__":
    main()
