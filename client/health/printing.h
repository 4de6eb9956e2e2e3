// What the commands about health share.
#pragma once

#include <string>
#include <vector>

#include "client/command.h"
#include "client/output.h"
#include "mgmt/v1/healing.pb.h"

namespace mgmt::client {

using HealthStates = google::protobuf::RepeatedPtrField<v1::GetStatusResponse::HealthState>;

// The parts of HealthCommands, one for each file.
Subcommands FigureCommands();
Subcommands RecommendationCommands();
Subcommands InterventionCommands();
Subcommands HistoryCommands();

// --nodes and --fields, of which at most one may be given.
Options OptionalSelector(v1::NodeSelector* selector);

// Such as "24 of 32 GPUs can run jobs. The others: 8 repair." Empty without GPUs.
std::string GpusLine(const HealthStates& states);
void PrintStoppedLadders(const google::protobuf::RepeatedPtrField<std::string>& ladders);

// How long ago, or empty for a time that is not set.
std::string AgeText(const google::protobuf::Timestamp& since);
// To four digits, and without an exponent.
std::string NumberText(double value);
// Each figure once, with the range of its parts where it has no value of its own.
std::string FiguresText(const google::protobuf::RepeatedPtrField<v1::Figure>& figures);

// After an empty line, and only if there are rows below the heading.
void PrintTitledTable(const std::string& title, const std::vector<Row>& rows);
// A row for each result of each node, and then the logs that they have.
void PrintResults(const std::string& title, const std::vector<const v1::NodeHealth*>& nodes);

}  // namespace mgmt::client
