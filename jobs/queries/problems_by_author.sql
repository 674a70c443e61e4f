-- Whom to write to, and what to say. A package is listed under each of its authors, or under null if it names none.
WITH listed AS (
    SELECT catalogue, unnest(if(len(authors) > 0, list_distinct(authors), [NULL])) AS author,
           path, title, outcome, reason, message, for_author
    FROM latest_packages
    WHERE for_author IS NOT NULL
)
SELECT catalogue, author, count(*) OVER (PARTITION BY catalogue, author) AS problems,
       path, title, outcome, reason, message, for_author
FROM listed
ORDER BY catalogue, author IS NULL, problems DESC, author, path;
