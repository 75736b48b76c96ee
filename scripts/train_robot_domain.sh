#!/bin/bash
# Rebuild spice_ros/intent/robot.npz. Usage: scripts/train_robot_domain.sh CONVERSATIONS.txt.gz
set -euo pipefail
conversations=$(realpath -e "${1:?usage: $0 DATA/conversations/train.txt.gz}")
cd "$(dirname "$0")/../spice_ros"
{
  # Unpunctuated lines are skipped: most are SCOUT's commands to a robot, which are requests.
  zgrep '^[A-Z].*[.?!]$' "$conversations" | sed -n '1~2p'
  # The parser's scripted statements and questions. To the parser, "find the keys" is a question.
  grep -h '| .' datasets/situated/*.txt | cut -d'|' -f1 | grep -viE '\b(find|show|locate|look for)\b'
} | spice intent train intent/robot.yaml --non-requests /dev/stdin -o intent/robot.npz
