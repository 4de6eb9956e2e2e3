// The daemon's side of the Agents service, on loopback, and an agent process to talk to it. It also
// serves ListEvents, with one event for each response, whose actor is the uid that an agent passed
// on.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/process.h"
#include "mgmt/v1/agent.pb.h"
#include "tests/support/testing.h"

namespace mgmt::agent {

class FakeDaemon {
 public:
  FakeDaemon();
  ~FakeDaemon();

  // The port and the CA stay the same.
  void Stop();
  void Start();

  std::string endpoint() const;
  std::string fingerprint() const;

  // The next calls of Enrol get these answers.
  void FailEnrolments(std::vector<absl::Status> answers);
  void EnrolAsPermanent();
  std::vector<v1::EnrolRequest> enrolments() const;

  // Waits for a stream with a client certificate, and returns its hello.
  v1::AgentHello AwaitHello();
  void Send(const v1::AgentOrder& order);
  v1::AgentReport AwaitReport();

  int open_event_streams() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

// Killed when it goes out of scope.
class Child {
 public:
  Child(const Command& command, std::string log_file);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  bool Logs(const std::string& text) const;

 private:
  const std::string log_file_;
  const pid_t pid_;
};

inline constexpr char kAgentProgram[] = MGMT_BIN_DIR "/mgmt-agent";

}  // namespace mgmt::agent
