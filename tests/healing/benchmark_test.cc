// Benchmarks and the search for a slow node, on emulated GPUs under a real Slurm.
#include <signal.h>

#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

// These two stand in for NVIDIA's programs, by their documents and source as of v26.06.01.
constexpr char kLlmbInstaller[] = R"sh(#!/bin/sh -e
test "$1" = --play
install=$(sed -n 's/.*"install_path": "\(.*\)",/\1/p' "$2")
mkdir -p "$install/workloads"
cp "$2" "$install/cluster_config.yaml"
ln -s "$PWD/llmb-run" "$install/llmb-run"
)sh";
constexpr char kLlmbRunner[] = R"sh(#!/bin/sh -e
test -f cluster_config.yaml
if [ "$1" = submit ]; then
  echo "$*" >submitted
  job=$((901 + $(find workloads -name '*.yaml' | wc -l)))
  mkdir -p workloads/w/experiments/a/b/c
  touch workloads/w/experiments/a/b/c/llmb-config_$job.yaml
  echo "LAUNCHED: pretrain_llama3.1 jobid=$job"
  exit
fi
test "$1 $2" = "jobs show"
set -- "$3" $(cat "job-$3" 2>/dev/null || echo RUNNING)
printf '%-11s : %s\n' 'Job ID' $1 Workload pretrain_llama3.1 Model llama3.1_70b DType fp8 Scale 16 \
  Profile - Status $2 'Perf Parse' "$3" s/iter "$4" TFLOPS/GPU "$5" 'Node List' 'b[1-2]' 'Log Dir' /x
)sh";

bool HasNoJob(const Sandbox& box) { return box.Run({"squeue", "--all", "--noheader"}).empty(); }

void CheckRecipes(const Sandbox& box) {
  box.Write("install.sh", kLlmbInstaller);
  box.Write("llmb-run", kLlmbRunner);
  box.Shell(
      "mkdir recipes && cp -p install.sh llmb-run recipes && cd recipes && git init -q -b v1 && "
      "git add . && git -c user.name=a -c user.email=a@example.com commit -q -m recipes");
  const std::string install =
      "benchmark dgxc install --dir dgxc --source recipes --ref v1 --account ml --workload w";
  Do(box, install);
  const Json play = Json::parse(box.Read("dgxc/install/cluster_config.yaml"));
  CHECK((play["gpu_type"] == "h100" && play["slurm"]["gpu_partition"] == "compute"));
  CheckRefused(box, install, "already");

  const std::string submit = "benchmark dgxc submit --dir dgxc --workload w --nodes b[1-2]";
  CHECK_CONTAINS(Do(box, submit + " -- --proxy"), "job 901");
  CHECK(box.Read("dgxc/install/submitted") ==
        "submit --workload w --dtype fp8 --nodelist b[1-2] --scale 16 --proxy\n");
  for (int more = 0; more < 2; ++more) Do(box, submit);
  const std::string collect = "benchmark dgxc collect --dir dgxc";
  box.Write("dgxc/install/job-901", "COMPLETED success 2.00 800.00");
  box.Write("dgxc/install/job-903", "FAILED no_data");
  const Json first = Query(box, collect);
  REQUIRE(Column(first, "state") == Words{"done", "failed"});
  CHECK((first[0]["cluster"] == "train" && first[0]["gpus"] == 16));
  box.Write("dgxc/install/job-902", "COMPLETED success 2.50 640.00");
  const Json second = Query(box, collect);
  REQUIRE(second.size() == 1);
  CHECK(Query(box, collect + " 901")[0]["id"] == first[0]["id"]);
  CHECK_CONTAINS(Do(box, "benchmark compare " + second[0]["id"].get<std::string>()), "-20.0%");
}

TEST_CASE("Benchmarks are kept and compared, and a search names the slow node", "[benchmark]") {
  if (!CanRunPermanentNodes()) return;
  const Sandbox box(
      {.cluster = SiteText() + "health: {active_hours: 0, types: {rdma: {admission: passive}}}\n"});
  Do(box, "clusters create --cluster train --instancetype rdma --count 4 --names b1,b2,b3,b4");
  const Json good = Query(box, "benchmark run --cluster train --label good");
  INFO(good.dump());
  REQUIRE(good["state"] == "done");
  CHECK((good["gpus"] == 32 && good["ranks"].size() == 4 && good["figures"].size() > 1));

  box.Fault("slow-node", {"node=b3"});
  const std::string slow = Query(box, "benchmark run --count 4")["id"];
  CheckRefused(box, "benchmark compare " + slow.substr(0, 8) + " --tolerance 10", "% worse");
  CHECK(Column(Query(box, "benchmark list"), "label") == Words{"", "good"});
  CheckRefused(box, "benchmark show nothing", "no benchmark");
  const Json search = Query(box, "nodes bisect --nodes b[1-4]");
  INFO(search.dump());
  CHECK((search["slow_nodes"] == Json{"b3"} && search["slow_links"].empty()));

  const std::string job = box.Sbatch({"-p", "compute", "-w", "b2"}, box.UntilFile("done"));
  box.AwaitJob(job, "RUNNING");
  box.Run({"scontrol", "update", "NodeName=b3", "State=DRAIN", "Reason=mine"});
  CheckRefused(box, "nodes bisect --cluster train", "b2 (busy); b3 (drained)");
  CHECK_CONTAINS(Do(box, "nodes bisect --cluster train --only-free"), "Nothing is slow.");
  Background waiting = box.Launch({"mgmt", "benchmark", "run", "--nodes", "b[1-2]", "--wait"});
  CHECK(Eventually([&] { return absl::StrContains(box.Run({"squeue", "-o", "%j"}), "mgmt-check"); },
                   kPatience));
  waiting.Signal(SIGTERM);
  CHECK(Eventually([&] { return Query(box, "benchmark list")[0]["error"] == "its caller left"; },
                   kPatience));
  box.Write("done");
  CHECK(Eventually([&] { return HasNoJob(box); }, kPatience));
  CheckRecipes(box);
}

}  // namespace
}  // namespace mgmt::testing::permanent
