# A Ray cluster on AWS: a head that runs no trials, and GPU workers that come and go with demand.
# From the repository root: ray up cluster/deploy/launcher.yaml. See docs/deploy.md.
cluster_name: podium

# `ray up` copies your token to the head over SSH, and the head copies it to each worker.
auth_mode: token

max_workers: 8
idle_timeout_minutes: 10

# Ray's security group admits SSH from anywhere, and all other traffic only from the cluster.
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: podium-head}
      # Ubuntu 24.04, with Python 3.12 and NVIDIA's driver.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disks
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}  # Ray asks EC2 what the instance type has
    node_config:
      InstanceType: g6.2xlarge
      IamInstanceProfile: {Name: podium-worker}
      ImageId: *image
      BlockDeviceMappings: *disks

# Only what `pip install` needs, so that data and secrets in the checkout stay at home.
file_mounts:
  ~/podium-source/pyproject.toml: pyproject.toml
  ~/podium-source/README.md: README.md
  ~/podium-source/cluster: cluster
  ~/podium-source/search: search
  ~/podium-source/spaces: spaces
  ~/podium-source/trainables: trainables
rsync_exclude: ["**/__pycache__"]

# The head's package versions. A worker that starts days later installs the same ones.
cluster_synced_files: [/home/ubuntu/podium-versions.txt]

setup_commands:
  # A new instance is busy with updates of its own, which hold apt's locks.
  - for try in $(seq 30); do sudo apt-get update -qq && break; sleep 10; done
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv
  - /usr/bin/python3 -m venv ~/podium-venv
  # The image mounts an instance's own NVMe disk here. The head has none, and uses its root disk.
  - sudo install -d -o ubuntu -g ubuntu /opt/dlami/nvme/podium
  # The launcher reads ~/.bashrc before each command.
  - >-
    grep -q podium-venv ~/.bashrc ||
    echo 'export PATH="$HOME/podium-venv/bin:$PATH" PODIUM_CACHE_DIR=/opt/dlami/nvme/podium
    RAY_USAGE_STATS_ENABLED=0' >>~/.bashrc

head_setup_commands:
  - pip install --quiet ~/podium-source boto3
  - pip freeze --exclude podium >~/podium-versions.txt

worker_setup_commands:
  - pip install --quiet --constraint ~/podium-versions.txt ~/podium-source

# `ray stop` lets a second `ray up` restart these machines, which run nothing else.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    RAY_USAGE_STATS_ENABLED=0 ray start --head --port=6379 --num-cpus=0
    --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
