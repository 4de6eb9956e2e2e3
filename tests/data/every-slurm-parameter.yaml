# Every parameter that goes into one of Slurm's files. $DIR is a folder with the sources, and a line
# that ends in "from YY.MM" is for that Slurm and later ones.
slurm:
  manage_slurm_conf: true
  cluster_name: every
  slurmctld_host: [head]
  slurmctld_port: 6817
  slurmd_port: 6818
  slurm_user: slurm
  slurmd_user: root
  state_save_location: /var/spool/slurmctld
  slurmd_spool_dir: /var/spool/slurmd
  log_dir: /var/log/slurm
  slurmctld_log_file: /var/log/slurm/controller.log
  slurmd_log_file: /var/log/slurm/node.log
  use_syslog: false
  enable_configless: true
  auth_alt_types: [auth/munge]
  prolog: /bin/true
  epilog: /bin/true
  task_prolog: /bin/true
  task_epilog: /bin/true
  health_check_program: /bin/true
  slurm_conf_source: $DIR/settings
  node_source: $DIR/nodes
  partition_source: $DIR/partitions
  slurm_conf_override:
    SelectType: select/cons_tres
    SelectTypeParameters: CR_Core_Memory
    MaxArraySize: 2002
    KillWait: 41
    GresTypes: [gpu, bandwidth, pair]
    Licenses: ["ansys:2", "matlab:5"]
    PreemptType: preempt/partition_prio
    PreemptMode: REQUEUE
    SchedulerParameters: {bf_continue: null, bf_window: 2880}
    InteractiveStepOptions: '"--interactive --preserve-env --pty $SHELL"'
    JobContainerType: job_container/tmpfs
    PrologFlags: Contain
    TopologyPlugin: topology/tree
    SlurmSchedLogFile: UNSET
    MaxBatchRequeue: 7  # from 23.02
  nodes:
    DEFAULT: {tmp_disk: 900}
    fat:
      node_name: fat[1-2]
      node_hostname: host[1-2]
      node_addr: 127.0.0.[11-12]
      bcast_addr: 127.0.0.[21-22]
      port: 7001
      cpus: 16
      boards: 1
      sockets_per_board: 2
      cores_per_socket: 4
      threads_per_core: 2
      real_memory: 64000
      core_spec_count: 1
      mem_spec_limit: 1000
      cpu_bind: core
      features: [big, fast]
      gres: ["gpu:a100:2", "bandwidth:4G"]
      tres_weights: {cpu: 1}
      weight: 5
      state: DRAIN
      reason: 'new disk #2 in C:\bay'
      restricted_cores_per_gpu: 1  # from 24.05
      order: 95
    thin:
      node_addr: 127.0.0.13
      sockets: 2
      cores_per_socket: 2
      tmp_disk: 10
      cpu_spec_list: [0, 1]
      gres: "pair:1"
    far: {target: slurm-sister.conf}
    farther: {target: slurm-sister.conf, topology: "t:s", gres_conf: x, parameters: y}  # from 25.11
  nodesets:
    big: {feature: big, order: 41}
    few: {node_set: small, nodes: [thin], target: slurm.conf}
  partitions:
    wide:
      partition_name: batch
      nodes: [big, small]
      default: "NO"
      state: DRAIN
      alloc_nodes: [head]
      allow_accounts: [root]
      allow_groups: [root]
      allow_qos: [normal]
      alternate: spare
      cpu_bind: socket
      def_cpu_per_gpu: 2
      def_mem_per_cpu: 1700
      def_mem_per_gpu: 4000
      default_time: "30:00"
      disable_root_jobs: true
      exclusive_user: "YES"
      grace_time: 20
      hidden: "YES"
      lln: "YES"
      max_cpus_per_node: 12
      max_mem_per_cpu: 1750
      max_nodes: 2
      max_time: 1-12
      min_nodes: 1
      over_subscribe: FORCE:2
      over_time_limit: 5
      preempt_mode: CANCEL
      priority_job_factor: 3
      priority_tier: 4
      qos: normal
      req_resv: "YES"
      resume_timeout: 500
      root_only: "YES"
      select_type_parameters: CR_Core
      suspend_time: INFINITE
      suspend_timeout: 50
      tres_billing_weights: {CPU: 1.0, Mem: 0.25G}
      max_cpus_per_socket: 6  # from 23.02
      power_down_on_idle: "NO"  # from 23.02
      exclusive_topo: "NO"  # from 24.05
      order: 60
    spare:
      nodes: thin
      deny_accounts: root
      deny_qos: normal
      def_mem_per_node: 1
      max_mem_per_node: 2
      shared: EXCLUSIVE
    far:
      target: slurm-sister.conf
      nodes: far
      topology: t  # from 25.05
  down_nodes:
    repair: {down_nodes: thin, state: DOWN, reason: in repair, target: slurm.conf, order: 1}
  topology_source: $DIR/switches
  switches:
    top: {switches: [leaf1, leaf2], order: 60}
    first: {switch_name: leaf1, nodes: ["fat[1-2]", thin], link_speed: 100}
  gres_source: $DIR/greses
  greses:
    gpu: {node_name: fat1, type: a100, file: "/dev/nvidia[0-1]", cores: [0-3], links: [-1, 0]}
    link: {node_name: "fat[1-2]", gres_name: bandwidth, count: 4G, flags: CountOnly, order: 60}
    pair: {node_name: thin, multiple_files: [/dev/zero, /dev/full]}
    plain: {node_name: thin, auto_detect: "off"}
  job_containers:
    all:
      auto_base_path: true
      base_path: /var/spool/job-scratch
      init_script: /bin/true
      dirs: [/tmp, /var/cache]  # from 23.02
      shared: true  # from 23.02
      entire_step_in_ns: false  # from 24.11
      clone_ns_script: /bin/true  # from 24.11
      clone_ns_script_wait: 5  # from 24.11
      clone_ns_epilog: /bin/true  # from 24.11
      clone_ns_epilog_wait: 6  # from 24.11
    thin: {node_name: thin, base_path: none, order: 60}
  namespace_defaults: {auto_base_path: true, base_path: /var/spool/job-scratch, dirs: /var/cache, init_script: /bin/true, shared: true, clone_ns_flags: [CLONE_NEWPID], clone_ns_script: /bin/true, clone_ns_script_wait: 5, clone_ns_epilog: /bin/true, clone_ns_epilog_wait: 6, user_ns_script: /bin/true}  # from 25.11
  namespace_node_confs: {thin: {nodes: [thin], options: {base_path: none}}}  # from 25.11
  spank_plugins:
    late: {plugin: /nowhere/late.so, arguments: {mode: fast}, required: false, order: 60}
    early: {arguments: [one, two], ensure: present}
  confs:
    sister:
      configs: {ClusterName: sister, SlurmctldHost: [sister1, sister2]}
    cousin: {config_name: cousin.conf, source: $DIR/settings}
  job_submit_lua_content: "function slurm_job_submit() return slurm.SUCCESS end\n"
  cli_filter_lua_source: $DIR/filter.lua
  scrun_lua_content: "-- nothing\n"
  cgroup_conf_source: $DIR/cgroups
  cgroup_mountpoint: /sys/fs/cgroup
  cgroup_plugin: autodetect
  cgroup_allowed_ram_space: 98.5
  cgroup_allowed_swap_space: 10
  cgroup_constrain_cores: true
  cgroup_constrain_devices: true
  cgroup_constrain_ram_space: true
  cgroup_constrain_swap_space: false
  cgroup_max_ram_percent: 97
  cgroup_max_swap_percent: 96
  cgroup_memory_swappiness: 11
  cgroup_min_ram_space: 31
  cgroup_signal_child_processes: true  # from 23.11
  cgroup_conf_override: {IgnoreSystemdOnFailure: "yes"}
  oci_conf_source: $DIR/containers
  oci_container_path: /var/spool/oci-%j-%s/
  oci_create_env_file: disabled
  oci_run_time_query: echo state %n
  oci_run_time_create: UNSET
  oci_run_time_start: UNSET
  oci_run_time_kill: echo kill %n
  oci_run_time_delete: echo delete %n
  oci_run_time_run: echo run %n
  oci_debug_flags: Steps  # from 23.02
  oci_disable_cleanup: false  # from 23.02
  oci_disable_hooks: prestart  # from 23.02
  oci_env_exclude: ^(SLURM_CONF|A\.B)=  # from 23.02
  oci_file_debug: info  # from 23.02
  oci_ignore_file_config_json: true  # from 23.02
  oci_mount_spool_dir: /var/run/slurm/  # from 23.02
  oci_run_time_env_exclude: ^SLURM_CONF=  # from 23.02
  oci_srun_args: [--verbose, --label]  # from 23.02
  oci_srun_path: /usr/bin/srun  # from 23.02
  oci_std_io_debug: error  # from 23.02
  oci_syslog_debug: quiet  # from 23.02
  slurmdbd_host: localhost
  slurmdbd_port: 6819
  slurmdbd_log_file: /var/log/slurm/accounting.log
  slurmdbd_archive_dir: /var/tmp
  slurmdbd_storage_type: accounting_storage/mysql
  slurmdbd_storage_host: localhost
  slurmdbd_storage_port: 3306
  slurmdbd_storage_loc: slurm_acct_db
  slurmdbd_storage_user: slurm
  slurmdbd_storage_pass_file: $DIR/password
  slurmdbd_conf_override: {PurgeJobAfter: 13months, ArchiveJobs: "yes"}
