// The part of the tour in which the cloud launches instances from a configuration.
import assert from "node:assert/strict";
import { models } from "oci-core";
import type { Clients } from "./clients";
import { COMPARTMENT, DOMAIN, IMAGE, PLACE, SUBNET } from "./cluster";
import { eventually } from "./eventually";

const HERE = { compartmentId: COMPARTMENT };
const PLACEMENT = { availabilityDomain: DOMAIN, primaryVnicSubnets: { subnetId: SUBNET } };
const TENANCY = { compartmentId: "ocid1.tenancy.oc1..aaaaaaaaemulatedtenancy" };

function becomes(state: string, read: () => Promise<{ lifecycleState: string }>): Promise<void> {
  return eventually(`a set is ${state}`, async () => (await read()).lifecycleState === state);
}

async function withConfiguration(
  { management }: Clients,
  shape: string,
  use: (instanceConfigurationId: string) => Promise<void>,
): Promise<void> {
  const launchDetails = {
    ...PLACE,
    shape,
    sourceDetails: { sourceType: "image", imageId: IMAGE },
    createVnicDetails: { subnetId: SUBNET, assignPublicIp: false },
  };
  const { instanceConfiguration } = await management.createInstanceConfiguration({
    createInstanceConfiguration: {
      ...HERE,
      source: models.CreateInstanceConfigurationDetails.source,
      instanceDetails: { instanceType: models.ComputeInstanceDetails.instanceType, launchDetails },
    },
  });
  const configuration = { instanceConfigurationId: instanceConfiguration.id };
  const read = await management.getInstanceConfiguration(configuration);
  assert.deepEqual(read.instanceConfiguration, instanceConfiguration);
  assert.equal((await management.listInstanceConfigurations(HERE)).items.length, 1);
  await use(instanceConfiguration.id);
  await management.deleteInstanceConfiguration(configuration);
  await assert.rejects(management.getInstanceConfiguration(configuration), { statusCode: 404 });
}

export function usePool(oci: Clients): Promise<void> {
  const { management } = oci;
  return withConfiguration(oci, "VM.GPU.A10.1", async (instanceConfigurationId) => {
    const { instancePool } = await management.createInstancePool({
      createInstancePoolDetails: {
        ...HERE,
        instanceConfigurationId,
        size: 1,
        placementConfigurations: [PLACEMENT],
      },
    });
    const pool = { instancePoolId: instancePool.id };
    const read = async () => (await management.getInstancePool(pool)).instancePool;
    await becomes("RUNNING", read);
    const { etag: ifMatch } = await management.getInstancePool(pool);
    const updateInstancePoolDetails = { size: 2 };
    await management.updateInstancePool({ ...pool, ifMatch, updateInstancePoolDetails });
    await becomes("RUNNING", read);

    const members = () => management.listInstancePoolInstances({ ...HERE, ...pool });
    const [leaving, staying] = (await members()).items;
    assert.ok(leaving && staying);
    const detachInstancePoolInstanceDetails = { instanceId: leaving.id, isAutoTerminate: true };
    await management.detachInstancePoolInstance({ ...pool, detachInstancePoolInstanceDetails });
    await becomes("RUNNING", read);
    assert.equal((await management.listInstancePools(HERE)).items[0]?.size, 1);
    assert.deepEqual((await members()).items, [staying]);
    await management.terminateInstancePool(pool);
    await becomes("TERMINATED", read);
  });
}

export function useClusterNetwork(oci: Clients): Promise<void> {
  const { management } = oci;
  return withConfiguration(oci, "BM.GPU.H100.8", async (instanceConfigurationId) => {
    const created = await management.createClusterNetwork({
      createClusterNetworkDetails: {
        ...HERE,
        instancePools: [{ instanceConfigurationId, size: 2 }],
        placementConfiguration: PLACEMENT,
      },
    });
    const network = { clusterNetworkId: created.clusterNetwork.id };
    const read = async () => (await management.getClusterNetwork(network)).clusterNetwork;
    await becomes("RUNNING", read);
    const workRequestId = created.opcWorkRequestId;
    const { workRequest } = await oci.work.getWorkRequest({ workRequestId });
    assert.equal(workRequest.resources[0]?.identifier, network.clusterNetworkId);
    const [listed] = (await management.listClusterNetworks(HERE)).items;
    assert.equal(listed?.instancePools?.[0]?.size, 2);
    const { items } = await management.listClusterNetworkInstances({ ...HERE, ...network });
    assert.equal(items.length, 2);
    await management.terminateClusterNetwork(network);
    await becomes("TERMINATED", read);
  });
}

async function findFabric({ compute }: Clients, shape: string): Promise<string> {
  const fabrics = await compute.listComputeGpuMemoryFabrics(TENANCY);
  const [fabric] = fabrics.computeGpuMemoryFabricCollection.items;
  assert.ok(fabric);
  const hosts = await compute.listComputeHosts({ ...TENANCY, networkResourceId: fabric.id });
  assert.equal(hosts.computeHostCollection.items.length, fabric.totalHostCount);
  const { computeCapacityReport } = await compute.createComputeCapacityReport({
    createComputeCapacityReportDetails: {
      ...TENANCY,
      availabilityDomain: DOMAIN,
      shapeAvailabilities: [{ instanceShape: shape }],
    },
  });
  assert.equal(computeCapacityReport.shapeAvailabilities[0]?.availabilityStatus, "AVAILABLE");
  return fabric.id;
}

export function useMemoryCluster(oci: Clients): Promise<void> {
  const { compute } = oci;
  const shape = "BM.GPU.GB200.4";
  return withConfiguration(oci, shape, async (instanceConfigurationId) => {
    const group = await compute.createComputeCluster({ createComputeClusterDetails: PLACE });
    const { computeGpuMemoryCluster } = await compute.createComputeGpuMemoryCluster({
      createComputeGpuMemoryClusterDetails: {
        ...PLACE,
        instanceConfigurationId,
        computeClusterId: group.computeCluster.id,
        gpuMemoryFabricId: await findFabric(oci, shape),
        size: 1,
        gpuMemoryClusterScaleConfig: { isUpsizeEnabled: false },
      },
    });
    const rack = { computeGpuMemoryClusterId: computeGpuMemoryCluster.id };
    const read = async () =>
      (await compute.getComputeGpuMemoryCluster(rack)).computeGpuMemoryCluster;
    await becomes("ACTIVE", read);
    const updateComputeGpuMemoryClusterDetails = { size: 2 };
    await compute.updateComputeGpuMemoryCluster({ ...rack, updateComputeGpuMemoryClusterDetails });
    await becomes("ACTIVE", read);
    const racks = await compute.listComputeGpuMemoryClusters(PLACE);
    assert.equal(racks.computeGpuMemoryClusterCollection.items[0]?.size, 2);
    const members = await compute.listComputeGpuMemoryClusterInstances(rack);
    assert.deepEqual(
      members.computeGpuMemoryClusterInstanceCollection.items.map((each) => each.instanceShape),
      [shape, shape],
    );
    await compute.deleteComputeGpuMemoryCluster(rack);
    await becomes("DELETED", read);
  });
}
