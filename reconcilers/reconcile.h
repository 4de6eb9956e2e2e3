// The reconcilers, one for each kind of key, and which keys a change concerns.
#pragma once

#include <vector>

#include "reconcilers/context.h"

namespace mgmt {

// Does nothing for a key whose subject is gone.
void Reconcile(const Key& key, Context& context);

void ReconcileController(const v1::Controller& controller, Context& context);
void ReconcileInstanceType(const v1::InstanceType& type, Context& context);
void ReconcileLaunch(const v1::Launch& launch, Context& context);
void ReconcileMachine(const v1::Machine& machine, Context& context);
void ReconcileCluster(const v1::PermanentCluster& cluster, Context& context);
void ReconcileScaleSet(const v1::ScaleSet& set, Context& context);
void ReconcileGroup(const v1::Group& group, Context& context);
void ReconcileShortage(const v1::Shortage& shortage, Context& context);
void ReconcileProtection(const v1::Protection& protection, Context& context);
void ReconcileRequeue(const v1::Requeue& requeue, Context& context);
void ReconcileWard(const std::string& name, Context& context);
void ReconcileHost(const v1::HostRecord& host, Context& context);
void ReconcileCheckRun(const v1::CheckRun& run, Context& context);
void ReconcileStray(const SeenInstance& seen, Context& context);
void ReconcileProlog(const std::string& waiter, const PrologWait& wait, Context& context);
void ReconcileSource(const Source& source, Context& context);

// Every key, for a start.
std::vector<Key> AllKeys(const View& view);

// The keys to run after a write, given the view before it.
std::vector<Key> KeysConcernedBy(const Write& write, const View& view);

// The keys to run when something about this node has changed.
std::vector<Key> KeysOfNode(const std::string& node, const View& view);

}  // namespace mgmt
