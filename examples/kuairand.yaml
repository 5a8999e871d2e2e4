# Short-video impressions: KuaiRand-Pure (Gao et al. 2022, CC BY-SA 4.0).
# From https://kuairand.com; docs/benchmarks.md says which files.
#   recmill run --config examples/kuairand.yaml --from 2022-05-06 --to 2022-05-08
name: kuairand
timezone: Asia/Shanghai
home: .recmill/kuairand
events:
  path: ../../shared/data/kuairand/log.csv.gz
  user: user_id
  item: video_id
  time: time_ms
  label: is_click
  context: [tab]  # The log's other columns are outcomes, which would give the label away.
items:
  path: ../../shared/data/kuairand/videos.csv.gz
  id: video_id
  categorical: [author_id, video_type, upload_type, music_type]
  multi: {tag: ","}
  numeric: [video_duration]
users:
  path: ../../shared/data/kuairand/users.csv.gz
  id: user_id
  categorical:
    - user_active_degree
    - follow_user_num_range
    - fans_user_num_range
    - friend_user_num_range
    - register_days_range
