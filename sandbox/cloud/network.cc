#include "sandbox/cloud/network.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "sandbox/cloud/refusal.h"

namespace mgmt::emulator {
namespace {

// 10.64.0.0/10.
constexpr uint32_t kPoolBase = 0x0A400000;
constexpr uint32_t kPoolSize = 1 << 22;
// OCI keeps a subnet's first two addresses and its last. So 10.64.0.1 is never given out.
constexpr uint32_t kFirstOffset = 2;
constexpr uint32_t kReservedAddresses = 3;

uint32_t SpanOf(const Subnet& subnet) { return 1U << (32 - subnet.prefix_length); }
uint32_t UsableIn(const Subnet& subnet) { return SpanOf(subnet) - kReservedAddresses; }

std::string Dotted(uint32_t address) {
  return absl::StrFormat("%d.%d.%d.%d", address >> 24, address >> 16 & 255, address >> 8 & 255,
                         address & 255);
}

std::optional<uint32_t> ParseDotted(const std::string& text) {
  in_addr address = {};
  if (inet_pton(AF_INET, text.c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

// The offset of an address that a launch asks for, if it can be had.
std::optional<uint32_t> RequestedOffset(const Subnet& subnet, const std::string& address) {
  const uint32_t offset = ParseDotted(address).value_or(0) - subnet.base;
  if (offset - kFirstOffset >= UsableIn(subnet) || subnet.taken.contains(offset)) return {};
  return offset;
}

// The subnet has room. A released address is normally the last to be given again.
uint32_t FreeOffset(Cloud& cloud, const Subnet& subnet) {
  uint32_t offset = cloud.faults.On("reuse-addresses") ? 0 : subnet.last_given;
  do {
    offset = (offset + 1) % (SpanOf(subnet) - 1);
  } while (offset < kFirstOffset || subnet.taken.contains(offset));
  return offset;
}

std::vector<Fault*> FullnessFaults(Cloud& cloud, const Subnet& subnet) {
  return cloud.faults.Matching("subnet-full", {{"subnet", subnet.id}});
}

bool HasRoom(Cloud& cloud, const Subnet& subnet) {
  const auto full = [](const Fault* fault) { return fault->tally >= fault->Number("free"); };
  return subnet.taken.size() < UsableIn(subnet) &&
         std::ranges::none_of(FullnessFaults(cloud, subnet), full);
}

Vnic& AddVnic(Cloud& cloud, Instance& instance, Subnet& subnet, uint32_t offset) {
  const bool primary = instance.vnics.empty();
  const char* loopback = primary ? "127.0.0.1" : "127.0.0.2";
  Vnic& vnic = cloud.vnics.Add(
      {.id = cloud.NewId("vnic"),
       .attachment_id = cloud.NewId("vnicattachment"),
       .private_ip_id = cloud.NewId("privateip"),
       .instance = &instance,
       .subnet = &subnet,
       .offset = offset,
       .address = cloud.options.loopback_addresses ? loopback : Dotted(subnet.base + offset),
       .time_created = cloud.Timestamp(),
       .primary = primary});
  subnet.taken.insert(subnet.last_given = offset);
  for (Fault* fault : FullnessFaults(cloud, subnet)) ++fault->tally;
  if (!cloud.options.loopback_addresses) cloud.instance_at_address[vnic.address] = &instance;
  instance.vnics.push_back(&vnic);
  return vnic;
}

absl::Status CheckHostnameLabel(const Subnet& subnet, const std::string& label) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (label.size() > 63 || label.front() == '-' || label.back() == '-' ||
      !std::ranges::all_of(label, allowed) || std::ranges::all_of(label, absl::ascii_isdigit)) {
    return InvalidParameter("Invalid hostnameLabel ", label);
  }
  const auto used = subnet.labels.find(absl::AsciiStrToLower(label));
  if (used != subnet.labels.end() && absl::Now() < used->second) {
    return InvalidParameter("Hostname ", label, " is already used in subnet ", subnet.id);
  }
  return {};
}

}  // namespace

absl::Status AddSubnet(Cloud& cloud, const std::string& id, const std::string& cidr,
                       bool is_private) {
  if (cloud.subnets.Find(id) != nullptr) return {};
  Subnet subnet{{.id = id, .compartment = kTenancy, .state = "AVAILABLE"}};
  subnet.is_private = is_private;
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(cidr.empty() ? std::string("0.0.0.0/16") : cidr, absl::MaxSplits('/', 1));
  if (!ParseDotted(parts.first) || !absl::SimpleAtoi(parts.second, &subnet.prefix_length) ||
      subnet.prefix_length < 12 || subnet.prefix_length > 30) {
    return absl::InvalidArgumentError(
        absl::StrCat("subnet ", id, ": '", cidr, "' is not a CIDR range from /12 to /30"));
  }
  uint32_t free = kPoolBase;
  for (const Subnet& earlier : cloud.subnets) free = earlier.base + SpanOf(earlier);
  const uint32_t span = SpanOf(subnet);
  subnet.base = (free + span - 1) / span * span;
  if (subnet.base + span > kPoolBase + kPoolSize) {
    return absl::ResourceExhaustedError(absl::StrCat("subnet ", id, ": 10.64.0.0/10 is used up"));
  }
  const std::string label = absl::StrCat("subnet", cloud.subnets.size() + 1);
  Json fields = cloud.Create(subnet, "subnet", Json::object());
  fields.update({{"cidrBlock", CidrOf(subnet)},
                 {"dnsLabel", label},
                 {"subnetDomainName", label + ".emulated.oraclevcn.com"},
                 {"prohibitPublicIpOnVnic", is_private},
                 {"vcnId", "ocid1.vcn.oc1..aaaaaaaaemulated"},
                 {"dhcpOptionsId", "ocid1.dhcpoptions.oc1..aaaaaaaaemulated"},
                 {"routeTableId", "ocid1.routetable.oc1..aaaaaaaaemulated"},
                 {"securityListIds", Json::array({"ocid1.securitylist.oc1..aaaaaaaaemulated"})},
                 {"virtualRouterIp", Dotted(subnet.base + 1)},
                 {"virtualRouterMac", "00:00:17:00:00:01"}});
  subnet.Store(std::move(fields));
  cloud.subnets.Add(std::move(subnet));
  return {};
}

absl::StatusOr<Subnet*> CheckVnicDetails(Cloud& cloud, const Json& details) {
  const std::string id = details.value("subnetId", "");
  if (id.empty()) return MissingParameter("createVnicDetails.subnetId");
  Subnet* subnet = cloud.subnets.Find(id);
  if (subnet == nullptr) return RelatedNotFound("subnetId", id);
  if (subnet->is_private && details.value("assignPublicIp", false)) {
    return InvalidParameter("Public IP addresses are prohibited in subnet ", id);
  }
  if (details.value("assignIpv6Ip", false)) return InvalidParameter(id, " has no IPv6 range");
  if (const std::string label = details.value("hostnameLabel", ""); !label.empty()) {
    if (!details.value("assignPrivateDnsRecord", true)) {
      return InvalidParameter("hostnameLabel needs assignPrivateDnsRecord");
    }
    RETURN_IF_ERROR(CheckHostnameLabel(*subnet, label));
  }
  if (const std::string address = details.value("privateIp", "");
      !address.empty() && !RequestedOffset(*subnet, address)) {
    return InvalidParameter("privateIp ", address, " is not a free address of ", CidrOf(*subnet));
  }
  return subnet;
}

absl::Status AttachVnics(Cloud& cloud, Instance& instance, Subnet& subnet, const Json& details) {
  if (!HasRoom(cloud, subnet)) {
    return InvalidParameter("All ", UsableIn(subnet), " non-reserved IP addresses of ",
                            CidrOf(subnet), " for ", subnet.id, " have already been allocated.");
  }
  const auto requested = RequestedOffset(subnet, details.value("privateIp", ""));
  Vnic& vnic = AddVnic(cloud, instance, subnet, requested ? *requested : FreeOffset(cloud, subnet));
  if (details.value("assignPublicIp", !subnet.is_private)) {
    // From a range that is kept for documentation.
    vnic.public_address = absl::StrCat("192.0.2.", 1 + cloud.public_addresses_given++ % 254);
  }
  vnic.label = absl::AsciiStrToLower(details.value("hostnameLabel", ""));
  if (!vnic.label.empty()) subnet.labels[vnic.label] = absl::InfiniteFuture();
  if (cloud.faults.On("second-vnic") && HasRoom(cloud, subnet)) {
    AddVnic(cloud, instance, subnet, FreeOffset(cloud, subnet));
  }
  return {};
}

void ReleaseVnics(Cloud& cloud, const Instance& instance) {
  const Fault* hold = cloud.faults.Find("hold-hostnames");
  for (const Vnic* vnic : instance.vnics) {
    Subnet& subnet = *vnic->subnet;
    subnet.taken.erase(vnic->offset);
    for (Fault* fault : FullnessFaults(cloud, subnet)) --fault->tally;
    cloud.instance_at_address.erase(vnic->address);
    subnet.labels[vnic->label] =
        hold != nullptr ? absl::Now() + hold->Seconds() : absl::InfinitePast();
  }
}

std::string CidrOf(const Subnet& subnet) {
  return absl::StrCat(Dotted(subnet.base), "/", subnet.prefix_length);
}

std::string MacAddressOf(const Vnic& vnic) {
  const uint32_t address = vnic.subnet->base + vnic.offset;
  return absl::StrFormat("02:00:17:%02X:%02X:%02X", address >> 16 & 255, address >> 8 & 255,
                         address & 255);
}

}  // namespace mgmt::emulator
