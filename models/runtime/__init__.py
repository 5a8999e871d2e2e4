"""From raw ids to probabilities: the one place where a ranker's features are defined.

Training, evaluation and every registered version run this code. A version holds its own copy, which
`models.export` joins into one script. So these modules import nothing of recmill's but names from
each other, and neither torch nor Spark, and no two of them may define the same name.

    State.join       rows + a day's state  ->  features
    Encoder.encode   features              ->  dense numbers and ids
    Model.score      features              ->  calibrated probabilities
"""
