// What the real backend makes of sysfs, on trees that are laid out as Linux's are.
#include "port_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <utility>

namespace simverbs::ibverbs {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

// The RDMA device `nic` is on a card behind a PCIe switch, and has the interface eth0.
class Sysfs : public ::testing::Test {
 protected:
  Sysfs() {
    for (const fs::path& function : {root_port_, upstream_, downstream_, card_})
      SetLink(function, "32.0 GT/s PCIe", "16");
    Write("class/infiniband/nic/ports/1/link_layer", "Ethernet");
    Write("class/infiniband/nic/ports/1/rate", "100 Gb/sec (4X EDR)");
    Link(card_, "class/infiniband/nic/device");
    AddInterface("eth0", card_, "400000");
    fs::create_directories(sys_ / card_ / "infiniband/nic");
  }
  ~Sysfs() override { fs::remove_all(sys_); }

  void Write(const fs::path& file, const std::string& text) {
    fs::create_directories((sys_ / file).parent_path());
    std::ofstream(sys_ / file) << text << "\n";
  }
  void Link(const fs::path& target, const fs::path& link) {
    fs::create_directories((sys_ / link).parent_path());
    fs::remove(sys_ / link);
    fs::create_symlink(sys_ / target, sys_ / link);
  }
  void SetLink(const fs::path& function, const std::string& speed, const std::string& width) {
    for (const std::string which : {"current", "max"}) {
      Write(function / (which + "_link_speed"), speed);
      Write(function / (which + "_link_width"), width);
    }
  }
  void AddInterface(const std::string& name, const fs::path& function, const std::string& speed) {
    Write(function / "net" / name / "speed", speed);
    Write(function / "net" / name / "dev_port", "0");
    Link(function, function / "net" / name / "device");
    Link(function / "net" / name, "class/net/" + name);
  }
  void Stack(const std::string& upper, const std::string& lower) {
    Link("class/net/" + lower, "class/net/" + upper + "/lower_" + lower);
  }
  PortFiles Port(std::set<std::string> gid_interfaces = {"eth0"}) const {
    return {"nic", 1, std::move(gid_interfaces), sys_};
  }

  const fs::path sys_ = fs::path(::testing::TempDir()) / ("sysfs." + std::to_string(getpid()));
  const fs::path root_port_ = "devices/pci0000:10/0000:10:01.0";
  const fs::path upstream_ = root_port_ / "0000:11:00.0";
  const fs::path downstream_ = upstream_ / "0000:12:00.0";
  const fs::path card_ = downstream_ / "0000:13:00.0";
  const fs::path second_function_ = downstream_ / "0000:13:00.1";
};

TEST_F(Sysfs, AnEthernetPortHasItsInterfacesSpeedIfThatIsKnown) {
  EXPECT_EQ(Port().ReadHardware().bits_per_second, 400'000'000'000);
  Write("class/net/eth0/speed", "-1");
  EXPECT_EQ(Port().ReadHardware().bits_per_second, 100'000'000'000);
}

TEST_F(Sysfs, AnInfiniBandPortHasItsOwnRate) {
  Write("class/infiniband/nic/ports/1/link_layer", "InfiniBand");
  EXPECT_EQ(Port({}).ReadHardware().bits_per_second, 100'000'000'000);
}

TEST_F(Sysfs, TheMembersOfABondAreFoundUnderItsVlan) {
  AddInterface("eth1", second_function_, "400000");
  Stack("bond0", "eth0");
  Stack("bond0", "eth1");
  Stack("bond0.7", "bond0");
  EXPECT_THAT(Port({"bond0.7"}).PhysicalInterfaces(), ElementsAre("eth0", "eth1"));
  EXPECT_EQ(Port({"bond0.7"}).ReadHardware().bits_per_second, 400'000'000'000);

  fs::create_directories(sys_ / second_function_ / "infiniband/other_nic");
  EXPECT_THAT(Port({"bond0.7"}).PhysicalInterfaces(), ElementsAre("eth0"));
}

TEST_F(Sysfs, WhereNoGidNamesAnInterfaceTheCardsOwnIsTaken) {
  EXPECT_THAT(Port({}).PhysicalInterfaces(), ElementsAre("eth0"));
}

TEST_F(Sysfs, ASlowLinkAboveAPcieSwitchCounts) {
  EXPECT_EQ(Port().ReadHardware().pcie_bridge, "");
  SetLink(root_port_, "16.0 GT/s PCIe", "8");
  SetLink(upstream_, "16.0 GT/s PCIe", "8");
  const PortHardware hardware = Port().ReadHardware();
  EXPECT_THAT(hardware.pcie, ::testing::Optional(::testing::FieldsAre(16, 8)));
  EXPECT_THAT(hardware.best_pcie, ::testing::Optional(::testing::FieldsAre(32, 16)));
  EXPECT_EQ(hardware.pcie_bridge, "0000:11:00.0");
}

TEST_F(Sysfs, AVirtualFunctionHasItsCardsLink) {
  SetLink(second_function_, "Unknown", "0");
  Link(card_, second_function_ / "physfn");
  Link(second_function_, "class/infiniband/nic/device");
  EXPECT_THAT(Port().ReadHardware().pcie, ::testing::Optional(::testing::FieldsAre(32, 16)));
}

}  // namespace
}  // namespace simverbs::ibverbs
