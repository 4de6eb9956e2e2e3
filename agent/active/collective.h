// The programs of nccl-tests and rccl-tests, started by mpirun with one rank for each GPU.
#pragma once

#include <string>

#include "agent/active/trial.h"

namespace mgmt::agent::active {

// The check allreduce or, with two nodes, pair_allreduce. Without nodes, it is on this one.
void CheckAllReduce(Trial& trial, const v1::CheckSpec& spec);

// A COLLECTIVE.
void MeasureCollective(Trial& trial, const v1::CheckSpec& spec);

// The spec's, or else those that the shape should have.
int GpusOf(const Trial& trial, const v1::CheckSpec& spec);

// Whether the shape's RDMA network is Ethernet, where the GID of index 3 is the one to use.
bool UsesRoce(const v1::Expected& expected);

}  // namespace mgmt::agent::active
