// The steps that the controller and nodes have in common. Each adds nothing unless it is declared.
#pragma once

#include <string>

#include "providers/slurm/roles/actions.h"

namespace mgmt::slurm::roles {

bool ManagesUser(const v1::SlurmSpec& spec);
std::string UserName(const Target& target);
// The ids count where the section has none. Either may be empty.
void AddUserStep(const Target& target, const std::string& uid, const std::string& gid,
                 Steps& steps);

// Prolog, epilog, task and health scripts.
void AddScriptsStep(const Target& target, Steps& steps);

// sysctl, profile scripts, syslog, log rotation and the firewall.
void AddSystemSteps(const Target& target, Steps& steps);

std::string SlurmrestdAddress(const v1::SlurmSpec& spec);
std::string SlurmrestdPort(const v1::SlurmSpec& spec);

// The files that the host's daemons write themselves.
std::vector<std::string> OwnLogFiles(const Target& target);

}  // namespace mgmt::slurm::roles
