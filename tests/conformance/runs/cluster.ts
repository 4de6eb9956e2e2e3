// The cluster file of every run. The emulator knows the resources that it names.

export const COMPARTMENT = "ocid1.compartment.oc1..aaaaaaaaconformance";
export const DOMAIN = "Uocm:PHX-AD-1";
export const SUBNET = "ocid1.subnet.oc1.phx.aaaaaaaaconformance";
export const FULL_SUBNET = "ocid1.subnet.oc1.phx.aaaaaaaaconformancefull";
export const IMAGE = "ocid1.image.oc1.phx.aaaaaaaaconformance";
export const RESERVATION = "ocid1.capacityreservation.oc1.phx.aaaaaaaaconformance";
export const PUBLIC_SUBNET = "ocid1.subnet.oc1.phx.aaaaaaaaconformancepublic";
export const ZONE = "ocid1.dns-zone.oc1.phx.aaaaaaaaconformance";
export const IMAGE_URL = "https://storage.example/n/site/b/images/o/gpu.qcow2";

export const STACK_TAGS = { controller_name: "old-controller" };
export const PLACE = { compartmentId: COMPARTMENT, availabilityDomain: DOMAIN };

const TYPE_DEFAULTS = {
  availability_domain: DOMAIN,
  target_compartment_id: COMPARTMENT,
  private_subnet_id: SUBNET,
  image_id: IMAGE,
};

const FLEXIBLE = { shape: "VM.Standard.E5.Flex", instance_pool_ocpus: 2 };

// By name, which is also the stem of the nodes' names.
const TYPES = {
  flex: { ...FLEXIBLE, instance_pool_memory: 16, fault_domain: "FAULT-DOMAIN-2" },
  nosmt: { ...FLEXIBLE, hyperthreading: false },
  spot: { ...FLEXIBLE, preemptible: true },
  reserved: { ...FLEXIBLE, capacity_reservation_id: RESERVATION },
  full: { ...FLEXIBLE, private_subnet_id: FULL_SUBNET },
  rdma: { shape: "BM.GPU.H100.8", rdma_enabled: true, hyperthreading: false },
};

export function clusterFile({ without = "", bootTimeoutSeconds = 1200 } = {}): string {
  const types = Object.entries(TYPES)
    .filter(([name]) => name !== without)
    .map(([name, keys]) => ({
      name,
      hostname_convention: name,
      max_number_nodes: 8,
      permanent: false,
      stand_alone: true,
      rdma_enabled: false,
      ...TYPE_DEFAULTS,
      ...keys,
    }));
  return JSON.stringify({
    queues: [{ name: "work", boot_timeout_seconds: bootTimeoutSeconds, instance_types: types }],
  });
}

const BIOS = {
  numa_nodes_per_socket: "NPS2",
  iommu: true,
  virtual_instructions: false,
  access_control: false,
  percentage_of_cores_enabled: 50,
};

// One for each form that needs more than a launch.
export const PERMANENT_TYPES = {
  pool: { ...FLEXIBLE, rdma_enabled: false, fault_domain: "FAULT-DOMAIN-2" },
  network: { shape: "BM.GPU.H100.8", rdma_enabled: true, bios: BIOS },
  rack: { shape: "BM.GPU.GB200.4", rdma_enabled: true },
  grouped: {
    shape: "BM.HPC.E5.144",
    rdma_enabled: true,
    stand_alone: true,
    bios: BIOS,
    use_marketplace_image: true,
    marketplace_listing: "HPC_OL8",
  },
};

export function permanentFile(): string {
  const common = { ...TYPE_DEFAULTS, private_subnet: "10.64.0.0/19", use_marketplace_image: false };
  const types = Object.entries(PERMANENT_TYPES).map(([name, keys]) => ({
    name,
    hostname_convention: name,
    ...common,
    ...keys,
  }));
  return JSON.stringify({
    queues: [{ name: "work", instance_types: types }],
    login: [{ name: "door", ...common, ...FLEXIBLE, private_subnet_id: PUBLIC_SUBNET }],
    dns: { zone_id: ZONE, domain: "cluster.test" },
  });
}
