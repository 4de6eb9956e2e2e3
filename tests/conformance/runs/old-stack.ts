// Makes the least that counts as an oci-hpc stack: a controller and an event rule. With no nodes,
// adopting it needs no SSH. It runs inside a sandbox.
import { apiKey, connect, exitAfter } from "./clients";
import { IMAGE, PLACE, STACK_TAGS, SUBNET } from "./cluster";
import { createStackRule } from "./tour-of-catalogs";

async function makeStack(): Promise<void> {
  const oci = connect(apiKey());
  await oci.compute.launchInstance({
    launchInstanceDetails: {
      ...PLACE,
      shape: "BM.Standard.E4.128",
      sourceDetails: { sourceType: "image", imageId: IMAGE },
      createVnicDetails: { subnetId: SUBNET, assignPublicIp: false },
      freeformTags: { ...STACK_TAGS, controller: "true" },
    },
  });
  await createStackRule(oci);
}

exitAfter(makeStack());
