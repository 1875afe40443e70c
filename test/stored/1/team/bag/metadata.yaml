rosbag2_bagfile_information:
  version: 9
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1799068346992576821
  duration:
    nanoseconds: 3969126160
  message_count: 193
  topics_with_message_count:
  - topic_metadata:
      name: /marl/episode
      type: marl_msgs/msg/Episode
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 1
        reliability: reliable
        durability: transient_local
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_d511967ac875e876190f9d330904164971e6804dedc276035f022d437a3d5331
    message_count: 3
  - topic_metadata:
      name: /marl/experiment
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 1
        reliability: reliable
        durability: transient_local
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
    message_count: 1
  - topic_metadata:
      name: /marl/scene
      type: marl_msgs/msg/Scene
      serialization_format: cdr
      offered_qos_profiles:
      - history: keep_last
        depth: 1
        reliability: reliable
        durability: transient_local
        deadline:
          sec: 9223372036
          nsec: 854775807
        lifespan:
          sec: 9223372036
          nsec: 854775807
        liveliness: automatic
        liveliness_lease_duration:
          sec: 9223372036
          nsec: 854775807
        avoid_ros_namespace_conventions: false
      type_description_hash: RIHS01_22190a2db6f6fe587a543891fd5d574c201c7a46e591f5d6b467039ae91d9cc7
    message_count: 3
  - topic_metadata:
      name: /marl/state
      type: marl_msgs/msg/State
      serialization_format: cdr
      offered_qos_profiles: []
      type_description_hash: RIHS01_68bcc4b018cff9cff8a9bb85ef47c9b5450e6e7dd2c9524d456723fabb38fc67
    message_count: 38
  - topic_metadata:
      name: /steady/action
      type: marl_msgs/msg/Action
      serialization_format: cdr
      offered_qos_profiles: []
      type_description_hash: RIHS01_f9bdf0c5547213db260fe6c1a21edb1c0ff91925f4ad4ecbe00f5b1f32ff1360
    message_count: 37
  - topic_metadata:
      name: /steady/observation
      type: marl_msgs/msg/Observation
      serialization_format: cdr
      offered_qos_profiles: []
      type_description_hash: RIHS01_f2e1991da6e70c74b1a32a1a64ae12c55c7bd15992b77b9098b8cb6299aead3b
    message_count: 37
  - topic_metadata:
      name: /swift/action
      type: marl_msgs/msg/Action
      serialization_format: cdr
      offered_qos_profiles: []
      type_description_hash: RIHS01_f9bdf0c5547213db260fe6c1a21edb1c0ff91925f4ad4ecbe00f5b1f32ff1360
    message_count: 37
  - topic_metadata:
      name: /swift/observation
      type: marl_msgs/msg/Observation
      serialization_format: cdr
      offered_qos_profiles: []
      type_description_hash: RIHS01_f2e1991da6e70c74b1a32a1a64ae12c55c7bd15992b77b9098b8cb6299aead3b
    message_count: 37
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - bag_0.mcap
  files:
  - path: bag_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1799068346992576821
    duration:
      nanoseconds: 3969126160
    message_count: 193
  custom_data: null
  ros_distro: jazzy
