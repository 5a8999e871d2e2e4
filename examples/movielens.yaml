# Film ratings from 1 to 5: MovieLens-100K (Harper and Konstan 2015). It may not be passed on:
# get ml-100k.zip from https://grouplens.org/datasets/movielens/100k/ and unpack it beside this file.
#   recmill run --config examples/movielens.yaml --day 1998-04-01
name: movielens
timezone: America/Chicago
home: .recmill/movielens
events:
  path: ml-100k/u.data
  columns: [user, movie, rating, time]
  user: user
  item: movie
  time: time
  label: rating >= 4
  rating: rating
items:
  path: ml-100k/u.item
  encoding: latin-1
  columns: [movie, title, released, on_video, url, unknown, action, adventure, animation, children,
    comedy, crime, documentary, drama, fantasy, noir, horror, musical, mystery, romance, scifi,
    thriller, war, western]
  id: movie
  title: title
  categorical: [action, children, comedy, drama, horror, romance, scifi, thriller]
users:
  path: ml-100k/u.user
  columns: [user, age, gender, occupation, zip]
  id: user
  categorical: [gender, occupation]
  numeric: [{column: age, transform: none}]
features: {windows: [1, 28, 180]}  # A few people rate on a day, and come back weeks later.
training: {days: 60}
graph: {days: 180, visit_gap_minutes: null}
