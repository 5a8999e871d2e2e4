# Film ratings from 0 to 10: MovieTweetings (Dooms et al. 2013, MIT).
# From https://github.com/sidooms/MovieTweetings, in snapshots/100K.
#   recmill run --config examples/movietweetings.yaml --from 2013-08-24 --to 2013-08-25
name: movietweetings
home: .recmill/movietweetings
events:
  path: ../../shared/data/movietweetings/ratings.dat
  columns: [user, movie, rating, time]
  user: user
  item: movie
  time: time
  label: rating >= 8
  rating: rating
items:
  path: ../../shared/data/movietweetings/movies.dat
  separator: "::"
  columns: [movie, title, genres]
  id: movie
  title: title
  multi: {genres: "|"}
graph:
  visit_gap_minutes: null  # People rate a film or two at a time, so a visit would link nothing.
