// The part of the tour on images, the marketplace, DNS and event rules.
import assert from "node:assert/strict";
import { models } from "oci-core";
import { models as dnsModels } from "oci-dns";
import type { Clients } from "./clients";
import { COMPARTMENT, IMAGE_URL, STACK_TAGS, ZONE } from "./cluster";
import { eventually } from "./eventually";

const LISTED = {
  listingId:
    "ocid1.appcataloglisting.oc1..aaaaaaaahz2xiwfcsbebmqg7sp6lhdt6r2vsjro5jfukkl5cntlqvfhkbzaq",
  resourceVersion: "Oracle-Linux-8.10-2025.06.17-0-RHCK-OFED-24.10-1.1.4.0-2025.07.19-0",
};

export async function useImages({ compute }: Clients): Promise<void> {
  const named = { compartmentId: COMPARTMENT, displayName: "tour" };
  const imageSourceDetails = { sourceType: "objectStorageUri", sourceUri: IMAGE_URL };
  const { image } = await compute.createImage({
    createImageDetails: { ...named, imageSourceDetails },
  });
  const imageId = image.id;
  await eventually("the image is imported", async () => {
    const { lifecycleState } = (await compute.getImage({ imageId })).image;
    return lifecycleState === models.Image.LifecycleState.Available;
  });
  assert.equal((await compute.listImages(named)).items[0]?.id, imageId);

  const shapeName = "BM.GPU.H100.8";
  const fits = async () => {
    const { items } = await compute.listImageShapeCompatibilityEntries({ imageId });
    return items.some(({ shape }) => shape === shapeName);
  };
  assert.equal(await fits(), false);
  await compute.addImageShapeCompatibilityEntry({
    imageId,
    shapeName,
    addImageShapeCompatibilityEntryDetails: {},
  });
  assert.equal(await fits(), true);
}

export async function useMarketplace({ compute }: Clients): Promise<void> {
  const version = await compute.getAppCatalogListingResourceVersion(LISTED);
  const agreements = await compute.getAppCatalogListingAgreements(LISTED);
  const terms = agreements.appCatalogListingResourceVersionAgreements;
  const { appCatalogSubscription } = await compute.createAppCatalogSubscription({
    createAppCatalogSubscriptionDetails: {
      ...(terms as Required<typeof terms>),
      compartmentId: COMPARTMENT,
    },
  });
  const { listingResourceId } = version.appCatalogListingResourceVersion;
  assert.ok(listingResourceId);
  assert.equal(appCatalogSubscription.listingResourceId, listingResourceId);
}

export async function useZone({ dns }: Clients): Promise<void> {
  const { Add, Remove } = dnsModels.RecordOperation.Operation;
  const record = { domain: "tour.cluster.test", rtype: "A", rdata: "10.0.0.1" };
  const ttlsAfter = async (item: dnsModels.RecordOperation) => {
    await dns.patchZoneRecords({ zoneNameOrId: ZONE, patchZoneRecordsDetails: { items: [item] } });
    const { recordCollection } = await dns.getZoneRecords({ zoneNameOrId: ZONE });
    return recordCollection.items.map(({ ttl }) => ttl);
  };
  assert.deepEqual(await ttlsAfter({ ...record, operation: Add, ttl: 60 }), [60]);
  assert.deepEqual(await ttlsAfter({ ...record, operation: Remove }), []);
}

export async function createStackRule({ events }: Clients): Promise<string> {
  const action = { actionType: "FAAS", isEnabled: true, functionId: "ocid1.fnfunc.oc1.phx.tour" };
  const { rule } = await events.createRule({
    createRuleDetails: {
      compartmentId: COMPARTMENT,
      displayName: "node-starts",
      isEnabled: true,
      condition: "{}",
      actions: { actions: [action] },
      freeformTags: STACK_TAGS,
    },
  });
  return rule.id;
}

export async function useRule(oci: Clients): Promise<void> {
  const ruleId = await createStackRule(oci);
  await oci.events.updateRule({ ruleId, updateRuleDetails: { isEnabled: false } });
  const { items } = await oci.events.listRules({ compartmentId: COMPARTMENT });
  assert.equal(items[0]?.isEnabled, false);
}
