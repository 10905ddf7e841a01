description: Tells of each star that a GitHub repository gets.
triggers:
  star:
    webhook: { path: github, provider: github, secret: '${env:GITHUB_SECRET}' }
steps:
  told: { activity: Tell, input: { text: '"A star from " + star.body.sender.login' } }
